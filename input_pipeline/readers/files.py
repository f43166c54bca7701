"""Opens a user's file, plain or compressed, as bytes or as lines of UTF-8."""

import bz2
import contextlib
import functools
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from backports import zstd

from input_pipeline.errors import DataError

MAX_LINE_CHARACTERS = 16_000_000  # a long novel on one line has a quarter of this
SURROGATE = re.compile("[\ud800-\udfff]")

_PUSHSHIFT_WINDOW = {zstd.DecompressionParameter.window_log_max: 31}
_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": functools.partial(zstd.open, options=_PUSHSHIFT_WINDOW),
}
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


@dataclass(frozen=True)
class File:
    path: Path
    name: str  # for messages: the path as given, a URL, or a place in an archive
    split: str = ""  # the split that its name or folder stands for
    tfds_split: str = ""  # set where `path` is the folder of a TFDS data set
    prose_is_unused: bool = False  # so below the header, only ASCII need be right

    @property
    def plain_name(self) -> str:
        """In lower case, and without the compression's suffix."""
        is_compressed = self.path.suffix.lower() in _DECOMPRESSORS
        return (self.path.stem if is_compressed else self.path.name).lower()

    @property
    def suffix(self) -> str:
        return "" if self.tfds_split else Path(self.plain_name).suffix

    def line(self, number: int) -> str:
        return f"{self.name}, line {number}"

    def beside(self, name: str) -> "File":
        return File(self.path.with_name(name), self.name.removesuffix(self.path.name) + name, self.split)


@contextlib.contextmanager
def open_bytes(file: File) -> Iterator[IO[bytes]]:
    decompress = _DECOMPRESSORS.get(file.path.suffix.lower())
    try:
        with decompress(file.path) if decompress else file.path.open("rb") as stream:
            yield stream
    except READ_ERRORS as error:
        raise DataError(f"{file.name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None


@contextlib.contextmanager
def open_text(file: File) -> Iterator[IO[str]]:
    """Bytes that are not UTF-8 come through as surrogates, so that `check_utf8` can name their line."""
    with open_bytes(file) as raw, io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape") as text:
        yield text


def check_utf8(text: str, file: File, first_line: int) -> None:
    if not text.isascii() and (found := SURROGATE.search(text)):
        place = file.line(first_line + text.count("\n", 0, found.start()))
        raise DataError(f"{place}: this is not UTF-8 text. Save the file as UTF-8")


def read_lines(file: File) -> Iterator[tuple[int, str]]:
    """Each line with its number. Every kind of line end becomes a newline."""
    with open_text(file) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise DataError(f"{file.line(number)}: longer than {MAX_LINE_CHARACTERS:,} characters")
            if number == 1 or not file.prose_is_unused:
                check_utf8(line, file, number)
            yield number, line


def filled_lines(file: File) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in read_lines(file) if not line.isspace())
