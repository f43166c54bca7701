"""From `config.data` to splits: in a cache for training to index, or in a folder for the user to keep."""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from input_pipeline.card import CARD_FILE, FORMAT_VERSION, Card, log_card
from input_pipeline.errors import DataError
from input_pipeline.preparation import Prepared, prepare
from input_pipeline.rows import Record
from input_pipeline.scratch import finished_folder
from input_pipeline.settings import RECORD_FIELDS, SPLITS, Settings, checked_settings
from input_pipeline.sources import content_digest, local_files

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Dataset:
    splits: dict[str, Sequence[Record]]
    fingerprint: str  # of the records, so equal data gives an equal one however it was stored
    card: Card


def load_dataset(settings: Mapping[str, Any], cache_dir: Path) -> Dataset:
    return open_dataset(prepare_once(settings, cache_dir), settings["kind"])


def prepare_once(settings: Mapping[str, Any], cache_dir: str | os.PathLike[str]) -> Path:
    """Prepares a TFDS data set under `cache_dir`, unless it is there already, and returns its folder."""
    checked = checked_settings(settings)
    with local_files(checked.path) as files:
        folder = Path(cache_dir).resolve() / _cache_key(content_digest(files), checked)
        if not folder.exists():
            with prepare(files, checked) as prepared:
                if prepared.empty_splits():
                    log_card(prepared.card)
                    raise DataError(f"{checked.path}: {prepared.why_empty()}")
                _store_in_cache(prepared, checked.kind, folder)
    return folder


def open_dataset(folder: Path, kind: str) -> Dataset:
    from input_pipeline import tfds_store

    summary = json.loads((folder / CARD_FILE).read_bytes())
    log_card(summary["card"])
    fields, stored = RECORD_FIELDS[kind], tfds_store.version_folder(folder.resolve() / "tfds", kind)
    splits: dict[str, Any] = {split: tfds_store.open_split(stored, split, fields) for split in SPLITS}
    return Dataset(splits, summary["fingerprint"], summary["card"])


def write_dataset(settings: Mapping[str, Any], output: Path) -> None:
    """Writes {train,validation,test}.jsonl, the same as a TFDS data set, and the data card."""
    checked = checked_settings(settings)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise DataError(f"{output}: already exists, and is not overwritten. Give a new or an empty folder")
    with (
        local_files(checked.path) as files,
        finished_folder(output.resolve()) as folder,
        prepare(files, checked) as prepared,
    ):
        for split in SPLITS:
            with (folder / f"{split}.jsonl").open("w", encoding="utf-8") as lines:
                lines.writelines(
                    json.dumps(record, ensure_ascii=False) + "\n" for record in prepared.records(split)
                )
        _store(prepared, checked.kind, folder)
    log_card(prepared.card)
    if prepared.empty_splits():
        logger.warning("%s has %s", output, prepared.why_empty())


def _store_in_cache(prepared: Prepared, kind: str, folder: Path) -> None:
    try:
        with finished_folder(folder) as partial:
            _store(prepared, kind, partial)
    except DataError:
        if not folder.exists():  # otherwise another process has just stored the same data
            raise


def _store(prepared: Prepared, kind: str, folder: Path) -> None:
    from input_pipeline import tfds_store

    filled = [split for split in SPLITS if split not in prepared.empty_splits()]
    tfds_store.write_splits(
        folder / "tfds", kind, prepared.fields, {split: prepared.records(split) for split in filled}
    )
    summary = {"format_version": FORMAT_VERSION, "fingerprint": _fingerprint(prepared), "card": prepared.card}
    (folder / CARD_FILE).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def _fingerprint(prepared: Prepared) -> str:
    digest = hashlib.sha256()
    for split in SPLITS:
        for record in prepared.records(split):
            digest.update(json.dumps([split, record], sort_keys=True).encode())
    return digest.hexdigest()[:16]


def _cache_key(content: str, settings: Settings) -> str:
    """Covers this package's code too, so that an upgrade never serves what an older version made."""
    digest = hashlib.sha256(ascii((content, dataclasses.replace(settings, path=""))).encode())
    for module in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(module.read_bytes())
    return digest.hexdigest()[:16]
