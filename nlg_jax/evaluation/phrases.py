"""Finds phrases in a text as whole words, whatever their case, spacing and apostrophes."""

import functools
import unicodedata
from collections.abc import Iterable, Iterator

_STRAIGHT_APOSTROPHES = str.maketrans("‘’ʼ", "'''")


def find_phrase(phrase: str, text: str) -> list[tuple[int, int]]:
    """The (start, end) in `text` of each occurrence, overlapping ones included."""
    folded, origins = _fold_with_origins(text)
    return [(origins[start], origins[end - 1] + 1) for start, end in _spans(_plain(phrase), folded)]


def phrases_in(text: str, phrases: Iterable[str]) -> list[str]:
    """Those of `phrases` that occur in `text`, in the order given."""
    folded = _plain(text)
    return [phrase for phrase in phrases if any(_spans(_plain(phrase), folded))]


def _spans(wanted: str, folded: str) -> Iterator[tuple[int, int]]:
    start = folded.find(wanted) if wanted else -1
    while start >= 0:
        end = start + len(wanted)
        if not _splits_a_word(folded, start) and not _splits_a_word(folded, end):
            yield start, end
        start = folded.find(wanted, start + 1)


def _fold(text: str) -> str:
    return text.casefold().translate(_STRAIGHT_APOSTROPHES)


@functools.lru_cache(maxsize=256)  # a text's phrases are sought in each of its sentences
def _plain(text: str) -> str:
    return " ".join(_fold(text).split())


@functools.lru_cache(maxsize=64)  # one text is searched for many phrases in a row
def _fold_with_origins(text: str) -> tuple[str, list[int]]:
    """The folded, single-spaced text, and where in `text` each of its characters came from."""
    pieces, origins = [], []
    for index, character in enumerate(text):
        if character.isspace() and text[index - 1 : index].isspace():
            continue
        piece = " " if character.isspace() else _fold(character)
        pieces.append(piece)
        origins += [index] * len(piece)  # "ß" folds to two letters
    return "".join(pieces), origins


def _splits_a_word(text: str, index: int) -> bool:
    return 0 < index < len(text) and is_word_character(text[index - 1]) and is_word_character(text[index])


@functools.cache
def is_word_character(character: str) -> bool:
    """Letters, numbers and combining marks. `\\w` lacks the marks, such as Hindi's vowels."""
    return unicodedata.category(character)[0] in "LNM"
