"""Rows from a table that is in no release's format."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from input_pipeline.errors import DataError
from input_pipeline.readers.cells import check_filled, named_fields
from input_pipeline.readers.columns import Columns
from input_pipeline.readers.markdown import strip_markdown
from input_pipeline.readers.spelling import mend_clause, restore_spelling
from input_pipeline.readers.tables import Table
from input_pipeline.rows import Record, Row, Tally
from input_pipeline.settings import DIALOGUE_PAIRS, DISCOURSE_PAIRS, PLANNED_TEXT, SPLIT_NAMES


def read_generic(table: Table, columns: Columns, kind: str, has_split: bool, tally: Tally) -> Iterator[Row]:
    """In a file that is itself a split, columns for the thread and the split are mere further fields."""
    first = next(table)
    layout = _choose_layout(_LAYOUTS[kind], columns, *first)
    thread, split = (
        None if has_split else columns.find(field, first[1], first[0]) for field in ("thread", "split")
    )
    for place, record in named_fields(
        itertools.chain([first], table), columns, layout.required, layout.optional
    ):
        group = _cell(record, thread) or record.get("statement") or ""
        yield Row(
            layout.convert(record, place, tally), place, group, split=_split(_cell(record, split), place)
        )


def _planned_text(record: Record, place: str, tally: Tally) -> Record:
    if "keyphrases" in record:
        check_filled(record, ("statement", "target"), place)
        return record
    target = strip_markdown(record["target"] or "", tally)
    return record | {"statement": record["statement"] or "", "target": target}


def _pair(record: Record, place: str, tally: Tally) -> Record:
    check_filled(record, _PAIR, place)
    restored = {field: restore_spelling(record[field]) for field in ("head", "tail")}
    if restored["head"] != record["head"] or restored["tail"] != record["tail"]:
        tally.changed["tokenised pairs given ordinary spelling"] += 1
        restored = {field: mend_clause(clause) for field, clause in restored.items()}
    return record | restored | {"marker": record["marker"].lower()}


def _pair_in_context(record: Record, place: str, tally: Tally) -> Record:
    return _pair(record, place, tally) | {"context": record["context"] or []}


def _turns(record: Record, place: str, tally: Tally) -> Record:
    return {"turns": [restore_spelling(turn) for turn in record["turns"] or []]}


def _text(record: Record, place: str, tally: Tally) -> Record:
    return {"text": restore_spelling(strip_markdown(record["text"] or "", tally))}


class _Layout(NamedTuple):
    required: tuple[str, ...]
    optional: tuple[str, ...]
    convert: Callable[[Record, str, Tally], Record]


_PAIR = ("head", "marker", "tail")
_TURNS = _Layout(("turns",), (), _turns)
_LAYOUTS = {
    PLANNED_TEXT: [_Layout(("statement", "target"), ("id", "keyphrases"), _planned_text)],
    DISCOURSE_PAIRS: [_Layout(_PAIR, ("id",), _pair), _Layout(("text",), ("statement",), _text), _TURNS],
    DIALOGUE_PAIRS: [_Layout((*_PAIR, "context"), ("id",), _pair_in_context), _TURNS],
}


def _choose_layout(layouts: list[_Layout], columns: Columns, place: str, row: Record) -> _Layout:
    """The first whose leading field the row has. What else it lacks is reported when the row is read."""
    for layout in layouts:
        if columns.find(layout.required[0], row, place) is not None:
            return layout
    choices = " or ".join(f"({', '.join(layout.required)})" for layout in layouts)
    missing = columns.missing(layouts[min(1, len(layouts) - 1)].required[0], row, place)
    raise DataError(f"{missing} This config needs {choices}; data.columns=FIELD=COLUMN maps other names")


def _cell(record: Record, column: str | None) -> str:
    return "" if column is None or record.get(column) is None else str(record[column]).strip()


def _split(name: str, place: str) -> str:
    if name and name.lower() not in SPLIT_NAMES:
        raise DataError(f"{place}: the split '{name:.40}' is not one of {', '.join(SPLIT_NAMES)}")
    return SPLIT_NAMES.get(name.lower(), "")
