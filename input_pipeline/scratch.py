"""Room on disk for work in progress, which is gone afterwards whatever happens."""

import contextlib
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import DataError


@contextlib.contextmanager
def scratch_database() -> Iterator[sqlite3.Connection]:
    """SQLite keeps a few megabytes of it in memory, and the rest in a temporary file with no name."""
    try:
        with contextlib.closing(sqlite3.connect("")) as database:
            yield database
    except sqlite3.OperationalError as error:
        raise DataError(
            f"The temporary folder cannot hold the data ({error}). Set TMPDIR to another"
        ) from error


@contextlib.contextmanager
def finished_folder(folder: Path) -> Iterator[Path]:
    """Gives a hidden folder to fill, which takes the name `folder` only once it is whole."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.partial-", dir=folder.parent) as scratch:
            partial = Path(scratch, folder.name)  # has the usual permissions, which `scratch` has not
            partial.mkdir()
            yield partial
            partial.replace(folder)
    except OSError as error:
        raise DataError(f"{folder}: cannot be written: {error.strerror or error}") from error
