"""Turns a table's rows into records: fields by their own names, with checked and tidy values."""

import ast
import itertools
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.readers.columns import Columns
from input_pipeline.readers.files import SURROGATE
from input_pipeline.readers.tables import Table
from input_pipeline.rows import Record
from input_pipeline.settings import LIST_FIELDS

_PHRASE_SEPARATORS = ("<s>", ";", "|", "\n", "\t", ",")
_ROWS_SEARCHED = 1000
_LIST_MARK = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+")
_JOINED = {"prefix": " ", "marker": ", "}  # texts that may come as lists
_QUOTED = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:{_QUOTED}\s*+,?\s*+)*+\]")


def named_fields(table: Table, columns: Columns, required: Sequence[str], optional: Sequence[str]) -> Table:
    """A required field with no value is None. An optional one is left out. Other columns stay as they are."""
    opening = list(itertools.islice(table, _ROWS_SEARCHED))
    separator = _phrase_separator(opening, columns) if "keyphrases" in (*required, *optional) else ","
    layout: tuple[str, ...] | None = None
    field_of: dict[str, str] = {}
    for place, row in itertools.chain(opening, table):
        if tuple(row) != layout:
            layout = tuple(row)
            field_of = _field_of_column(layout, columns, required, optional, place)
        record = {}
        for column, value in row.items():
            if field := field_of.get(column):
                value = _value(field, value, separator, place)
                if field in required or value not in (None, ""):
                    record[field] = value
            else:
                is_displaced = column in required or column in optional
                record[f"original_{column}" if is_displaced else column] = value
        yield place, record


def check_filled(record: Record, required: Sequence[str], place: str) -> None:
    for field in required:
        if record[field] is None or (record[field] == "" and field != "prediction"):
            raise DataError(f"{place}: '{field}' is empty")


def tidy(text: str) -> str:
    """The same text, however an editor or a web page spelled its spaces and accents."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def split_phrases(cell: str, separator: str) -> list[str]:
    pieces = (
        re.split(r"(?<!\d),|,(?!\d)", cell) if separator == "," else cell.split(separator)
    )  # "1,000 cars"
    return [phrase for piece in pieces if (phrase := tidy(piece))]


def split_outline(sentences: Sequence[str], usual: str = ",") -> list[list[str]]:
    """Commas part phrases only where neither the outline nor the `usual` way has semicolons."""
    separator = ";" if ";" in "".join([usual, *sentences]) else ","
    return [split_phrases(sentence, separator) for sentence in sentences]


def _field_of_column(
    names: Sequence[str], columns: Columns, required: Sequence[str], optional: Sequence[str], place: str
) -> dict[str, str]:
    field_of = {}
    for field in (*required, *optional):
        if (column := columns.find(field, names, place)) is not None:
            field_of[column] = field
        elif field in required:
            raise columns.missing(field, names, place)
    return field_of


def _value(field: str, value: Any, separator: str, place: str) -> Any:
    if value is None:
        return None
    if field == "outline":
        return _outline(value, separator, place)
    if field in _JOINED and isinstance(value, str) and _PRINTED_LIST.fullmatch(value.strip()):
        value = _list_in_cell(field, value.strip(), separator, place)
    if field in _JOINED and isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = _JOINED[field].join(value)
    if field in LIST_FIELDS:
        if isinstance(value, str):
            return _list_in_cell(field, value.strip(), separator, place)
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise DataError(f"{place}: '{field}' must be a list of strings, but is {value!r:.60}")
        return [text for item in value if (text := tidy(item))]
    if field == "id" and type(value) is int:
        return value
    if not isinstance(value, str):
        raise DataError(f"{place}: '{field}' must be a string, but is {value!r:.60}")
    return tidy(value)


def _outline(value: Any, separator: str, place: str) -> list[list[str]] | None:
    """In a cell: a printed list of lists, or a line for each sentence, or sentences parted by "|"."""
    if isinstance(value, str) and re.match(r"\s*\[\s*[\[\]]", value):
        inside = value.strip()[1:].removesuffix("]")
        if not value.strip().endswith("]") or _PRINTED_LIST.sub("", inside).strip(", \t\r\n"):
            raise DataError(f"{place}: 'outline' starts like a list, but is not a list of lists: {value:.60}")
        value = _PRINTED_LIST.findall(inside)
    elif isinstance(value, str) and not value.lstrip().startswith("["):
        lines = [_LIST_MARK.sub("", line) for line in value.splitlines() if line.strip()]
        if len(lines) > 1 and "|" in value:
            raise DataError(
                f"{place}: 'outline' parts sentences by both lines and |; use one, and ; for phrases"
            )
        return split_outline(lines[0].strip("| ").split("|") if len(lines) == 1 else lines, separator) or None
    elif not isinstance(value, list) or not all(isinstance(sentence, list) for sentence in value):
        raise DataError(f"{place}: 'outline' must be a list of lists of phrases, but is {value!r:.60}")
    return [
        _value("keyphrases", sentence, separator, f"{place}, outline") or [] for sentence in value
    ] or None


def _list_in_cell(field: str, cell: str, separator: str, place: str) -> list[str] | None:
    if not cell:
        return None
    if _PRINTED_LIST.fullmatch(cell):  # as JSON, Python or NumPy prints one
        return _value(field, [_unquoted(item, place) for item in re.findall(_QUOTED, cell)], separator, place)
    if re.match(r"""\[\s*["'\[{]""", cell):
        raise DataError(f"{place}: '{field}' starts like a list, but is not a list of strings: {cell:.60}")
    return split_phrases(cell, (separator or ";") if field.endswith("keyphrases") else "\n")


def _unquoted(literal: str, place: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            text = json.loads(literal) if _is_json(literal) else ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        text = None
    if text is None or SURROGATE.search(text):
        raise DataError(f"{place}: cannot read the list item {literal:.60}")
    return text


def _is_json(literal: str) -> bool:
    return literal.startswith('"') and not re.search(r"\\[xU']", literal)


def _phrase_separator(rows: Iterable[tuple[str, Record]], columns: Columns) -> str:
    """The one that most cells use, if any, so that "Paris, France" stays whole among semicolons."""
    votes: Counter[str] = Counter()
    for place, row in rows:
        cell = row.get(columns.find("keyphrases", row, place) or "")
        if isinstance(cell, str):
            votes.update([separator for separator in _PHRASE_SEPARATORS if separator in cell.strip()][:1])
    return max(_PHRASE_SEPARATORS, key=votes.__getitem__) if votes else ""
