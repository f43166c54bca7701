"""Records as a TFDS data set on ArrayRecord. Nothing here needs TensorFlow or the network."""

import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import grain
import tensorflow_datasets as tfds

from input_pipeline.records import LIST_FIELDS, Record

VERSION = "1.0.0"
_EXTRA = "extra"  # a record's own further fields, as a JSON object
_RECORDS_PER_SHARD = 1_000_000


def write_splits(
    folder: Path, name: str, fields: Sequence[str], splits: Mapping[str, Iterable[Record]]
) -> None:
    """Streams records to disk in their order, which a TFDS builder would shuffle or hold in memory."""
    text = tfds.features.Text
    features = {field: tfds.features.Sequence(text()) if field in LIST_FIELDS else text() for field in fields}
    identity = tfds.core.DatasetIdentity(name, tfds.core.Version(VERSION), str(folder), __name__)
    info = tfds.core.DatasetInfo(
        builder=identity, features=tfds.features.FeaturesDict({**features, _EXTRA: text()})
    )
    writer = tfds.core.SequentialWriter(info, _RECORDS_PER_SHARD, file_format="array_record")
    writer.initialize_splits(list(splits))
    for split, records in splits.items():
        writer.add_examples({split: (_to_example(record, fields) for record in records)})
    writer.close_all()


def open_split(folder: Path, split: str, fields: Sequence[str]) -> grain.MapDataset:
    source = tfds.builder_from_directory(folder).as_data_source(split)
    return grain.MapDataset.source(source).map(functools.partial(_to_record, fields=fields))


def _to_example(record: Record, fields: Sequence[str]) -> dict[str, Any]:
    extra = {name: value for name, value in record.items() if name not in fields}
    return {**{field: record[field] for field in fields}, _EXTRA: json.dumps(extra, ensure_ascii=False)}


def _to_record(example: Mapping[str, Any], fields: Sequence[str]) -> Record:
    return {**{field: _plain(example[field]) for field in fields}, **json.loads(example[_EXTRA])}


def _plain(value: Any) -> Any:
    """TFDS gives bytes and NumPy arrays where a record has strings and lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
