"""Unpacks zip and tar files into a temporary folder, and nowhere else."""

import contextlib
import functools
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.readers.files import READ_ERRORS, File, open_bytes

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
MAX_EXPANSION = 200  # text shrinks to a fifth or so
_ALWAYS_ALLOWED_BYTES = 100_000_000

_Member = tuple[str, int, Callable[[], Any]]  # its name, its size, and how to open it


def is_archive(file: File) -> bool:
    return file.suffix in ARCHIVE_SUFFIXES


@contextlib.contextmanager
def unpacked(file: File) -> Iterator[Path]:
    """Writes regular files only, so no link can lead outside the folder."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        try:
            _unpack(file, folder)
        except (*READ_ERRORS, tarfile.TarError, zipfile.BadZipFile, RuntimeError) as error:
            raise DataError(f"{file.name}: cannot be unpacked: {error}") from None
        yield folder


def _unpack(file: File, folder: Path) -> None:
    room = max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file.path.stat().st_size)
    for name, size, open_member in _zip_members(file) if file.suffix == ".zip" else _tar_members(file):
        destination = (folder / name).resolve()
        if not destination.is_relative_to(folder):
            raise DataError(f"{file.name}: its member '{name}' lies outside the archive's folder")
        room -= size
        if room < 0:
            raise DataError(f"{file.name}: unpacks to more than {MAX_EXPANSION} times its size")
        destination.parent.mkdir(parents=True, exist_ok=True)
        with open_member() as source, destination.open("wb") as copy:
            shutil.copyfileobj(source, copy)


def _zip_members(file: File) -> Iterator[_Member]:
    with open_bytes(file) as stream, zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                yield member.filename, member.file_size, functools.partial(archive.open, member)


def _tar_members(file: File) -> Iterator[_Member]:
    with open_bytes(file) as stream, tarfile.open(fileobj=stream) as archive:
        for member in archive:
            if member.isfile():
                yield member.name, member.size, functools.partial(archive.extractfile, member)
            elif not member.isdir():
                raise DataError(f"{file.name}: its member '{member.name}' is a link or a device")
