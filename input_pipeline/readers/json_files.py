"""Streams JSON Lines and large JSON files, with a line number for each value."""

import contextlib
import json
import re
from collections.abc import Generator, Iterator
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.readers import files
from input_pipeline.readers.files import File

MAX_NESTING = 100

_DECODER = json.JSONDecoder(parse_constant=lambda _: None)  # pandas writes NaN for an empty cell
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_SPACE = re.compile(r"\S")


def json_lines(file: File) -> Iterator[tuple[int, Any]]:
    for number, line in files.filled_lines(file):
        text = line.strip()
        value, end = _decode(text, 0, file, number)
        if end < len(text):
            raise DataError(f"{file.line(number)}: broken JSON: {text[end:][:20]!r} follows the record")
        yield number, value


def json_values(file: File) -> Iterator[tuple[int, Any]]:
    """The items of the file's array or, where it has none, its values one after another."""
    with contextlib.closing(_Scanner(file)) as scanner:
        if scanner.peek() == "[":
            yield from scanner.items("[", "]")
        while scanner.peek():
            yield scanner.value()


def json_members(file: File) -> Iterator[tuple[int, Any, Any]]:
    """The line, key and value of each member of the file's one object."""
    with contextlib.closing(_Scanner(file)) as scanner:
        for line, key in scanner.items("{", "}"):
            scanner.take(":")
            yield line, key, scanner.value()[1]


class _Scanner:
    """Walks the outermost level of a JSON file, and leaves each value in it to the `json` module."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._chunks = _chunks(file)
        self._text, self._at, self._line = "", 0, 1

    def close(self) -> None:
        self._chunks.close()

    def peek(self) -> str:
        """The next character that is not a space, with room for the longest record after it."""
        while True:
            found = _NOT_SPACE.search(self._text, self._at)
            self._advance(found.start() if found else len(self._text))
            if len(self._text) - self._at > files.MAX_LINE_CHARACTERS or not (
                chunk := next(self._chunks, "")
            ):
                return self._text[self._at : self._at + 1]
            self._text, self._at = self._text[self._at :] + chunk, 0

    def take(self, wanted: str) -> None:
        if self.peek() != wanted:
            raise DataError(f"{self._file.line(self._line)}: broken JSON: expected '{wanted}'")
        self._advance(self._at + 1)

    def value(self) -> tuple[int, Any]:
        self.peek()
        line = self._line
        value, end = _decode(self._text, self._at, self._file, line)
        self._advance(end)
        return line, value

    def items(self, opening: str, closing: str) -> Iterator[tuple[int, Any]]:
        self.take(opening)
        if self.peek() != closing:
            yield self.value()
        while self.peek() == ",":
            self.take(",")
            yield self.value()
        self.take(closing)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to


def _chunks(file: File) -> Generator[str, None, None]:
    line = 1
    with files.open_text(file) as text:
        while chunk := text.read(files.MAX_LINE_CHARACTERS // 4):
            files.check_utf8(chunk, file, line)
            line += chunk.count("\n")
            yield chunk


def _decode(text: str, start: int, file: File, line: int) -> tuple[Any, int]:
    """The value that starts at `start`, on `line` of the file, and where it ends."""
    too_deep = f"{file.line(line)}: nested more than {MAX_NESTING} levels deep"
    try:
        value, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        place = file.line(line + text.count("\n", start, error.pos))
        limit = files.MAX_LINE_CHARACTERS
        or_too_long = f", or a record of more than {limit:,} characters" if len(text) - start > limit else ""
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        found = text[error.pos : error.pos + 20].partition("\n")[0]
        where = repr(found) if found else "the end of the line"
        raise DataError(f"{place}: broken JSON at {where} ({cause}){or_too_long}") from None
    except ValueError:
        raise DataError(f"{file.line(line)}: a number has too many digits") from None
    except RecursionError:
        raise DataError(too_deep) from None
    if (
        text.count("[", start, end) + text.count("{", start, end) > MAX_NESTING
        and _depth(value) > MAX_NESTING
    ):
        raise DataError(too_deep)
    if _ESCAPED_SURROGATE.search(text, start, end) and files.SURROGATE.search(
        json.dumps(value, ensure_ascii=False)
    ):
        raise DataError(f"{file.line(line)}: a \\u escape is half of a character (a lone surrogate)")
    return value, end


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
