"""From `config.data` to splits that training can index."""

import hashlib
import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.records import SPLITS, Record, read_records

logger = logging.getLogger(__name__)

_FIELDS = ("id", "statement", "keyphrases", "target")


@dataclass(frozen=True)
class Dataset:
    splits: dict[str, Sequence[Record]]
    fingerprint: str
    card: dict[str, dict[str, dict[str, object]]]


def load_dataset(settings: Mapping[str, Any], cache_dir: Path) -> Dataset:
    """Builds a TFDS data set under `cache_dir`, unless the same content is already there."""
    from input_pipeline import tfds_store

    source = Path(settings["path"]).expanduser()
    if not source.is_dir():
        raise DataError(f"{source}: no such folder")
    records = {split: read_records(source / f"{split}.jsonl", _FIELDS[1:], ["id"]) for split in SPLITS}
    for split, rows in records.items():
        for number, row in enumerate(rows):
            row["id"] = str(row.get("id", f"{split}-{number}"))
    fingerprint = hashlib.sha256(json.dumps(records).encode()).hexdigest()[:16]
    folder = Path(cache_dir).resolve() / fingerprint
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder.parent))
        tfds_store.write_splits(partial, settings["kind"], _FIELDS, records)
        partial.rename(folder)
    card = {"Data": {split: _statistics(rows) for split, rows in records.items()}}
    for split, row in card["Data"].items():
        logger.info("%s: %s", split, ", ".join(f"{name} {value}" for name, value in row.items()))
    splits: dict[str, Any] = {split: tfds_store.open_split(folder, split, _FIELDS) for split in SPLITS}
    return Dataset(splits, fingerprint, card)


def _statistics(records: list[Record]) -> dict[str, object]:
    return {
        "records": len(records),
        "statement words": round(fmean(len(record["statement"].split()) for record in records), 1),
        "target words": round(fmean(len(record["target"].split()) for record in records), 1),
        "keyphrases": round(fmean(len(record["keyphrases"]) for record in records), 1),
    }
