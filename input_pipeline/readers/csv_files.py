"""CSV and TSV as spreadsheets save them: any usual separator, and titles above the header."""

import csv
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from input_pipeline.errors import DataError
from input_pipeline.readers import files
from input_pipeline.readers.files import File

logger = logging.getLogger(__name__)

_SEPARATORS = ",\t;|"
_LINES_SEARCHED = 20


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: list[str]
    known_fields: int


def find_header(file: File, count_fields: Callable[[Iterable[str]], int]) -> Header | None:
    """The first of the opening lines to name the most known fields, under whichever separator does that."""
    csv.field_size_limit(files.MAX_LINE_CHARACTERS)
    candidates = []
    for number, line in itertools.islice(files.filled_lines(file), _LINES_SEARCHED):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            candidates.append(Header(number, separator, names, count_fields(names)))
    return max(candidates, key=lambda at: (at.known_fields, -at.line, len(at.names)), default=None)


def csv_rows(file: File, header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    if header.line > 1:
        logger.info(
            "%s: the header is on line %d, and the lines above it are not data", file.name, header.line
        )
    names = _column_names(file, header)
    for number, cells in _cells(file, header, _quoting(file, header)):
        if [cell.strip() for cell in cells] == header.names:
            logger.info("%s repeats the header, and is not data", file.line(number))
        elif len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            raise DataError(
                f"{file.line(number)}: {len(cells)} cells from {cells[0]!r:.20} on, but the header "
                f"on line {header.line} has {len(names)}. "
                f"A cell that holds {header.separator!r} or a line break needs quotes round it"
            )
        else:
            yield number, dict(zip(names, cells, strict=False))


def _column_names(file: File, header: Header) -> list[str]:
    last_named = max((index for index, name in enumerate(header.names) if name), default=0)
    names = [name or f"column {index + 1}" for index, name in enumerate(header.names[: last_named + 1])]
    if len(set(names)) < len(names):
        raise DataError(f"{file.line(header.line)}: two columns have the same name")
    return names


def _quoting(file: File, header: Header) -> bool:
    """Spreadsheets quote the cells of a TSV. Most programs do not, and their quotes are text."""
    if header.separator == "\t":
        try:
            for _ in _cells(file, header, quoted=True):
                pass
        except DataError:
            logger.info("%s: its quotation marks do not enclose cells, so they are read as text", file.name)
            return False
    return True


def _cells(file: File, header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    lines = (line for number, line in files.read_lines(file) if number > header.line)
    reader = csv.reader(
        lines,
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    start = header.line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield start, cells
            start = header.line + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{file.line(start)}: a quoted cell is not closed properly ({error})") from None
