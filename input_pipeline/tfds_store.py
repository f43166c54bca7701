"""Records as a TFDS data set on ArrayRecord. Nothing here needs TensorFlow or the network."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import grain
import tensorflow_datasets as tfds
from google.protobuf.json_format import ParseError

from input_pipeline.errors import DataError
from input_pipeline.rows import Record
from input_pipeline.settings import LIST_FIELDS, SPLIT_NAMES

VERSION = "1.0.0"
_EXTRA = "extra_fields_json"  # a record's own further fields, as a JSON object
_RECORDS_PER_SHARD = 1_000_000


def version_folder(data_dir: Path, name: str) -> Path:
    return data_dir / name / VERSION


def write_splits(
    data_dir: Path, name: str, fields: Sequence[str], splits: Mapping[str, Iterable[Record]]
) -> None:
    """Streams records to disk in their order, which a TFDS builder would shuffle or hold in memory."""
    folder = version_folder(data_dir, name)
    folder.mkdir(parents=True)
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
    source = _builder(folder).as_data_source(split)
    return grain.MapDataset.source(source).map(functools.partial(_to_record, order=fields))


def find_folder(name: str) -> Path:
    """Where a prepared data set lies. Unlike `tfds.builder`, this never asks a server."""
    try:
        return Path(tfds.core.read_only_builder.builder_from_files(name).data_dir)
    except (ValueError, OSError):
        raise DataError(
            f"tfds:{name}: not found in {tfds.core.constants.DATA_DIR}. Set TFDS_DATA_DIR, or prepare it "
            f"with `tfds build {name} --file_format=array_record`"
        ) from None


def split_names(folder: Path) -> dict[str, str]:
    """The data set's own name for each split that has records, and ours ("" if we have none)."""
    splits = _builder(folder).info.splits
    return {name: SPLIT_NAMES.get(name.lower(), "") for name in splits if splits[name].num_examples}


def read_split(folder: Path, split: str) -> Iterator[Record]:
    """The examples of anybody's data set, as plain values."""
    try:
        yield from map(_to_record, _builder(folder).as_data_source(split))
    except (RuntimeError, ValueError, ImportError) as error:
        raise DataError(f"{folder}: cannot read the split '{split}': {error}") from None


def _builder(folder: Path) -> tfds.core.DatasetBuilder:
    try:
        builder = tfds.builder_from_directory(folder)
    except (ValueError, OSError, ParseError) as error:
        raise DataError(f"{folder}: cannot be read as a TFDS data set: {error}") from None
    if builder.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
        raise DataError(f"{folder}: not in ArrayRecord files. Build it with --file_format=array_record")
    return builder


def _to_example(record: Record, fields: Sequence[str]) -> dict[str, Any]:
    extra = {name: value for name, value in record.items() if name not in fields}
    return {**{field: record[field] for field in fields}, _EXTRA: json.dumps(extra, ensure_ascii=False)}


def _to_record(example: Mapping[str, Any], order: Sequence[str] = ()) -> Record:
    record = {name: _plain(example[name]) for name in (*order, *sorted(set(example) - set(order)))}
    extra = json.loads(record.pop(_EXTRA, "{}"))
    return record | extra


def _plain(value: Any) -> Any:
    """TFDS gives bytes and NumPy arrays where a record has strings and lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return value.decode() if isinstance(value, bytes) else value
