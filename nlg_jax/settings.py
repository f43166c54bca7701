"""The settings that every model has, and how they are changed and checked. Quick to import."""

import difflib
import math
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict, config_dict

from nlg_jax.errors import UsageError

TINY = "tiny-random"  # in place of a pretrained model's name: a very small random one
LANGUAGE_MODEL = "openai-community/gpt2"
LOCAL = "local"  # what an export says in place of a path
BART = "facebook/bart-base"
BERT = "google-bert/bert-base-uncased"
SHARED_BY_STAGES = ("log_every", "accumulate", "remat", "profile")

Rule = tuple[str, Callable[[Any], bool]]  # what a value must be, and the test for it


def at_least(low: float) -> Rule:
    return f"at least {low}", lambda value: low <= value < math.inf


def one_of(*choices: str) -> Rule:
    return f"one of {', '.join(choices)}", lambda value: value in choices


POSITIVE: Rule = ("above 0", lambda value: 0 < value < math.inf)
BELOW_ONE: Rule = ("at least 0 and below 1", lambda value: 0 <= value < 1)


def schedule_rules(section: str) -> dict[str, Rule]:
    rules = {
        "epochs": POSITIVE,
        "max_steps": at_least(0),
        "batch_size": at_least(1),
        "learning_rate": at_least(0),
    }
    return {f"{section}.{key}": rule for key, rule in rules.items()}


RULES: dict[str, Rule] = {
    "seed": ("from 0 to 2147483647", lambda value: 0 <= value < 2**31),
    "model.dropout": BELOW_ONE,
    "model.dtype": one_of("auto", "float32", "bfloat16"),
    **schedule_rules("train"),
    "train.new_layer_boost": POSITIVE,
    "train.warmup_steps": at_least(0),
    "train.weight_decay": at_least(0),
    "train.log_every": at_least(1),
    "train.checkpoint_every": at_least(1),
    "train.accumulate": at_least(1),
    **dict.fromkeys(
        ("mesh.data", "mesh.fsdp", "mesh.tensor"),
        ("at least 1, or -1 for the remaining devices", lambda value: value >= 1 or value == -1),
    ),
    "decode.split": one_of("validation", "test"),
    "decode.top_k": at_least(0),
    "decode.top_p": ("above 0 and at most 1", lambda value: 0 < value <= 1),
    "decode.min_tokens": at_least(0),
    "decode.max_tokens": at_least(1),
    "decode.repeats": at_least(1),
    "decode.batch_size": at_least(1),
}


def schedule(epochs: float, batch_size: int, learning_rate: float) -> dict[str, Any]:
    """`max_steps`, when set, takes the place of `epochs`."""
    return {"epochs": float(epochs), "max_steps": 0, "batch_size": batch_size, "learning_rate": learning_rate}


def training_settings(epochs: float, batch_size: int, learning_rate: float) -> dict[str, Any]:
    """The `train` and `mesh` parts of a config, as the train loop reads them."""
    train = schedule(epochs, batch_size, learning_rate) | {
        "new_layer_boost": 10.0,
        "warmup_steps": config_dict.placeholder(int),  # unset: 500, or a tenth of a shorter run
        "weight_decay": 0.01,
        "log_every": 10,
        "checkpoint_every": config_dict.placeholder(int),  # unset: each epoch, or 1000 if that is sooner
        "start_from": "",
        "accumulate": 1,
        "remat": False,
        "profile": False,
    }
    return {"train": train, "mesh": {"data": -1, "fsdp": 1, "tensor": 1}}


def for_stage(config: ConfigDict, section: str) -> ConfigDict:
    """The config of a stage beside the main one: `train` holds the schedule in `section`, and defaults."""
    own = config[section]
    train = training_settings(own.epochs, own.batch_size or config.train.batch_size, own.learning_rate)[
        "train"
    ]
    train |= {"max_steps": own.max_steps} | {key: config.train[key] for key in SHARED_BY_STAGES}
    return ConfigDict(config.to_dict() | {"train": train}).lock()


def flatten(config: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Values by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping | ConfigDict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def update(config: ConfigDict, values: Mapping[str, Any]) -> None:
    """Sets values by dotted key. Text, as typed on a command line, is converted to the key's type."""
    known = flatten(config)
    for key, value in values.items():
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys are {', '.join(known)}"
            raise UsageError(f"the config has no key {key}; {hint}")
        section, _, name = key.rpartition(".")
        parent = config[section] if section else config
        kind = parent.get_type(name)
        try:
            parent[name] = _parse(value, kind) if isinstance(value, str) else value
        except (KeyError, TypeError, ValueError):
            raise UsageError(f"{key} takes a value of type {kind.__name__}, not {value!r}") from None


def _parse(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind in (tuple, list):
        return kind(item for part in text.strip("()[]").split(",") if (item := part.strip(" '\"")))
    return kind(text)


def check(config: ConfigDict, more_rules: Mapping[str, Rule]) -> None:
    values = flatten(config)
    for key, (expected, holds) in (RULES | dict(more_rules)).items():
        if values.get(key) is not None and not holds(values[key]):
            raise UsageError(f"{key} must be {expected}, not {values[key]!r}")
    if "decode" in config and config.decode.min_tokens > config.decode.max_tokens:
        raise UsageError(f"decode.min_tokens must be at most decode.max_tokens ({config.decode.max_tokens})")
