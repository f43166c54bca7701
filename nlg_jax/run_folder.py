"""A run's folder: the names of its files, and the stored config that guards it from being overwritten."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import files, hub, settings
from nlg_jax.errors import UsageError
from nlg_jax.files import Path

FORMAT_VERSION = 1
CONFIG = "config.json"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoints"
PREDICTIONS = "predictions.jsonl"
RESULTS = "results.json"
REPORT = "report.html"
TALLIES = "tallies.json"
FINAL_OUTPUTS = (PREDICTIONS, RESULTS, REPORT)  # a system that trains nothing has only these
OUTPUTS = (METRICS, CHECKPOINTS, TALLIES, *FINAL_OUTPUTS)
TENSORBOARD = "tensorboard"
TRAINING_OUTPUTS = (METRICS, CHECKPOINTS, TENSORBOARD)
PROFILE = "profile"
BACKBONE = "backbone"
STAGES = "stages"
WEIGHTS = "model.safetensors"  # an export has this in place of checkpoints
EXPORTED = "planet_jax"  # the key of an export's config.json under which the run's config stands
CACHE = "cache"  # can be made again from the data

# A run may go on elsewhere, and its data may move, since the fingerprint is compared.
MAY_CHANGE = (
    "mesh.",
    *(f"train.{key}" for key in (*settings.SHARED_BY_STAGES, "checkpoint_every")),
    "decode.batch_size",
    "data.path",
)


def decode_path(first: Path, decode: int) -> Path:
    """predictions.jsonl for decode 0, then predictions.2.jsonl and so on beside it."""
    return first.with_suffix(f".{decode + 1}{first.suffix}") if decode else first


def locate(name: str | os.PathLike[str]) -> Path:
    """The folder of a run or an export. OWNER/NAME is on the hub, unless there is a folder called OWNER."""
    folder = files.to_path(name)
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or folder.parent.exists():
        return folder
    return files.to_path(hub.download(name, ("*.json", "*.jsonl", "*.safetensors")))


def is_export(folder: Path) -> bool:
    return "exported" in _read_stored(folder)


def owns(path: Path) -> bool:
    """Whether `path` is a file that a run writes."""
    name = re.sub(r"\.\d+\.", ".", path.name)
    return (
        name in (CONFIG, WEIGHTS, *OUTPUTS)
        and (path.parent / CONFIG).exists()
        and (path.parent / BACKBONE).exists()
    )


def read_config(folder: Path, paper: str | None = None, defaults: ConfigDict | None = None) -> ConfigDict:
    """A run may be older than its `scoring` and some of `decode`, which then comes from `defaults`."""
    stored = _read_stored(folder)
    if paper not in (None, stored["paper"]):
        raise UsageError(f"{folder} is a {stored['paper']} run, but a {paper} run is needed")
    decode = (defaults.decode.to_dict() if defaults else {}) | stored["decode"]
    return ConfigDict(
        {"scoring": {"language_model": settings.LANGUAGE_MODEL}} | stored | {"decode": decode}
    ).lock()


def _read_stored(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    try:
        stored = files.read_json(path)
    except (OSError, ValueError) as error:
        raise UsageError(f"{folder} is not a run: cannot read {path} ({error})") from error
    stored = stored.get(EXPORTED, stored) if isinstance(stored, dict) else stored
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise UsageError(f"{folder} is not a run: {path} belongs to another program")
    if stored["format_version"] > FORMAT_VERSION:
        raise UsageError(f"{folder} was written by a newer release; upgrade to open it")
    return stored


def check_compatible(folder: Path, config: ConfigDict, defaults: ConfigDict) -> None:
    """Stops unless `folder` is free or holds a run of this same config."""
    if not (folder / CONFIG).exists():
        for name in OUTPUTS:
            if (folder / name).exists():
                raise UsageError(f"{folder} holds {name} but no {CONFIG}; choose another --workdir")
        return
    if is_export(folder):
        raise UsageError(f"{folder} is an export, which cannot be trained in; choose another --workdir")
    stored = settings.flatten(defaults.decode, "decode.") | settings.flatten(_read_stored(folder))
    differences = [
        f"{key} is {stored[key]!r} there and {value!r} here"
        for key, value in json.loads(json.dumps(settings.flatten(config))).items()
        if stored.get(key, value) != value and not key.startswith(MAY_CHANGE)
    ]
    if differences:
        raise UsageError(
            f"{folder} holds a different run: {'; '.join(differences)}. Choose another --workdir"
        )


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps a second process from working on the same run. A bucket has no locks."""
    import filelock

    if files.in_bucket(folder):
        yield
        return
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(f"another process is working on {folder}") from None
    with held:
        yield


def claim(folder: Path, config: ConfigDict, data_fingerprint: str) -> None:
    """Stores the config of a new run, or checks that the stored run had this data."""
    if not (folder / CONFIG).exists():
        identity = {"format_version": FORMAT_VERSION, "data_fingerprint": data_fingerprint}
        files.write_json(folder / CONFIG, identity | config.to_dict())
    elif read_config(folder).data_fingerprint != data_fingerprint:
        raise UsageError(
            f"{folder} holds a run on different data: the content of data.path "
            f"({config.data.path or 'the bundled sample'}) has changed. Choose another --workdir"
        )
