"""The values of `config.data`, and the fields that each kind of record has."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from input_pipeline.errors import DataError

PLANNED_TEXT, DISCOURSE_PAIRS, DIALOGUE_PAIRS = "planned_text", "discourse_pairs", "dialogue_pairs"
SPLITS = ("train", "validation", "test")
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "development", "eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
RECORD_FIELDS = {
    PLANNED_TEXT: ("id", "statement", "keyphrases", "target"),
    DISCOURSE_PAIRS: ("id", "head", "marker", "tail"),
    DIALOGUE_PAIRS: ("id", "head", "marker", "tail", "context"),
}
LIST_FIELDS = ("keyphrases", "suggested_keyphrases", "context", "turns")
PAPER_MARKERS = ("and", "but", "because", "if", "when")
KNOWN_MARKERS = (*PAPER_MARKERS, "so", "although", "while", "before", "after", "then")


@dataclass(frozen=True)
class Settings:
    kind: str
    path: str = ""
    columns: tuple[str, ...] = ()  # "field=column", for columns with unusual names
    subreddit: str = ""  # the one to keep from a Pushshift dump; empty keeps all
    held_out_share: float = 0.1  # for validation, and again for test, where the data has no splits
    min_words: int = 5  # of a target, or of a head and of a tail
    max_words: int = 15
    markers: tuple[str, ...] = PAPER_MARKERS
    balance: bool = True
    context_turns: int = 10


_PAIR_KEYS = ("markers", "balance")
_UNUSED_KEYS = {
    PLANNED_TEXT: (*_PAIR_KEYS, "context_turns"),
    DISCOURSE_PAIRS: ("context_turns",),
    DIALOGUE_PAIRS: (),
}
_TARGET_WORDS = 170  # about the most that fits in 256 subword tokens


def default_settings(kind: str) -> dict[str, Any]:
    """The plain values of `config.data` for one kind of record."""
    if kind not in RECORD_FIELDS:
        raise DataError(f"data.kind is '{kind}', but must be one of {', '.join(RECORD_FIELDS)}")
    defaults = Settings(kind, max_words=_TARGET_WORDS) if kind == PLANNED_TEXT else Settings(kind)
    keys = [field.name for field in fields(Settings) if field.name not in _UNUSED_KEYS[kind]]
    return {key: getattr(defaults, key) for key in keys}


def checked_settings(values: Mapping[str, Any]) -> Settings:
    defaults = default_settings(values["kind"])
    if unknown := [key for key in values if key not in defaults]:
        raise DataError(f"data.{unknown[0]} is not a setting. The settings are {', '.join(defaults)}")
    settings = Settings(**defaults | dict(values))
    settings = replace(settings, columns=tuple(settings.columns), markers=tuple(settings.markers))
    if not settings.path:
        raise DataError("data.path is empty: give a file, a folder, a URL or tfds:NAME")
    if not 1 <= settings.min_words <= settings.max_words:
        raise DataError("data.min_words must be at least 1 and no more than data.max_words")
    if not 0 <= settings.held_out_share < 0.5:
        raise DataError("data.held_out_share must be at least 0 and below 0.5")
    if settings.context_turns < 1:
        raise DataError("data.context_turns must be at least 1")
    if not settings.markers or not set(settings.markers) <= set(KNOWN_MARKERS):
        raise DataError(f"data.markers is {settings.markers}, but takes some of {', '.join(KNOWN_MARKERS)}")
    return settings
