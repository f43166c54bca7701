"""Reads one file of records as it stands."""

from collections.abc import Sequence
from pathlib import Path

from input_pipeline.errors import DataError
from input_pipeline.readers.cells import check_filled, named_fields
from input_pipeline.readers.columns import Columns
from input_pipeline.readers.files import File
from input_pipeline.readers.tables import TABLE_SUFFIXES, read_table
from input_pipeline.rows import Record

__all__ = ["Record", "read_records"]


def read_records(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = (), prose_is_unused: bool = False
) -> list[Record]:
    """Every row of a table, in order, with its own further fields. An empty optional field is left out."""
    file, columns = File(Path(path).expanduser(), str(path), prose_is_unused=prose_is_unused), Columns()
    if file.path.exists() and not file.path.is_file():  # a pipe could not be opened twice
        raise DataError(f"{path}: this is a folder or a pipe, but one ordinary file is needed")
    table = read_table(file, columns)
    records = []
    for place, record in named_fields(table or iter(()), columns, required, optional):
        check_filled(record, required, place)
        records.append(record)
    if not records:
        raise DataError(f"{path}: no records found. Expected a table ({', '.join(TABLE_SUFFIXES)})")
    return records
