"""Records: the fields that they have, and reading a file of them as it stands."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipeline.errors import DataError

Record = dict[str, Any]

SPLITS = ("train", "validation", "test")
LIST_FIELDS = ("keyphrases", "context")


def read_records(path: str | Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Record]:
    """Reads every row of one file, in order, with its own extra fields."""
    try:
        lines = Path(path).read_bytes().splitlines()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    records = [
        _record(line, f"{path}, line {number}", required, optional)
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
    if not records:
        raise DataError(f"{path}: the file has no records")
    return records


def _record(line: bytes, place: str, required: Sequence[str], optional: Sequence[str]) -> Record:
    try:
        record = json.loads(line.decode("utf-8-sig"))
        json.dumps(record, ensure_ascii=False).encode()
    except UnicodeError:
        raise DataError(f"{place}: the text is not valid UTF-8") from None
    except json.JSONDecodeError as error:
        raise DataError(f"{place}: broken JSON at column {error.colno}: {error.msg}") from None
    if not isinstance(record, dict):
        raise DataError(f"{place}: expected a JSON object")
    for name in required:
        if record.get(name) is None:
            raise DataError(f"{place}: the field '{name}' is missing")
    for name in (*required, *optional):
        if name in record:
            _check_type(name, record[name], place)
    return record


def _check_type(name: str, value: Any, place: str) -> None:
    if name in LIST_FIELDS:
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise DataError(f"{place}: '{name}' must be a list of strings")
    elif not isinstance(value, (str, int) if name == "id" else str):
        raise DataError(f"{place}: '{name}' must be a string")
    elif name not in ("id", "prediction") and not str(value).strip():
        raise DataError(f"{place}: '{name}' is empty")
