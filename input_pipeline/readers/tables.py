"""Any table as a stream of dicts, each with its place in the file."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.readers import csv_files, files, json_files
from input_pipeline.readers.columns import Columns
from input_pipeline.readers.files import File
from input_pipeline.rows import Record

Table = Iterator[tuple[str, Record]]

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
CSV_SUFFIXES = (".csv", ".tsv", ".tab")
TABLE_SUFFIXES = (*JSON_LINES_SUFFIXES, *CSV_SUFFIXES, ".json", ".parquet")
_PARQUET_BATCH = 1024


def read_table(file: File, columns: Columns) -> Table | None:
    """None if the file is no table. Releases use suffixes such as `.train`, so those go by their content."""
    if file.tfds_split:
        return _tfds_rows(file)
    if file.suffix == ".parquet":
        return _parquet_rows(file)
    if file.suffix == ".json":
        return _objects(file, json_files.json_values(file))
    if file.suffix not in CSV_SUFFIXES:
        opening = next(files.filled_lines(file), (0, ""))[1]
        if re.match(r"\s*\[\s*(\{|$)", opening):
            return _objects(file, json_files.json_values(file))
        if file.suffix in JSON_LINES_SUFFIXES or re.match(r'\s*\{\s*"', opening):
            return _objects(file, json_files.json_lines(file))
    header = csv_files.find_header(file, columns.count_fields)
    if header and (file.suffix in CSV_SUFFIXES or header.known_fields > 1):
        return _objects(file, csv_files.csv_rows(file, header))
    return None


def _objects(file: File, values: Iterable[tuple[int, Any]]) -> Table:
    for number, value in values:
        if not isinstance(value, dict):
            raise DataError(f"{file.line(number)}: expected a JSON object, but found {value!r:.40}")
        yield file.line(number), value


def _parquet_rows(file: File) -> Table:
    import pyarrow.parquet

    with files.open_bytes(file) as stream:
        try:
            batches = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20).iter_batches(_PARQUET_BATCH)
            yield from _numbered(file, (row for batch in batches for row in batch.to_pylist()))
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise DataError(f"{file.name}: cannot be read as Parquet: {error}") from None


def _tfds_rows(file: File) -> Table:
    from input_pipeline import tfds_store

    yield from _numbered(file, tfds_store.read_split(file.path, file.tfds_split))


def _numbered(file: File, rows: Iterable[Record]) -> Table:
    return ((f"{file.name}, row {number}", row) for number, row in enumerate(rows, 1))
