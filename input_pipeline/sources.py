"""From `data.path` to local files, and a digest of what is in them."""

import contextlib
import hashlib
import http.client
import shutil
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from input_pipeline.card import check_version
from input_pipeline.errors import DataError
from input_pipeline.readers.files import File
from input_pipeline.readers.folders import list_folder
from input_pipeline.readers.formats import is_pushshift
from input_pipeline.readers.reddit import CONVOKIT_TITLES

_TIMEOUT_SECONDS = 60
_PUSHSHIFT_TWINS = (("comments", "submissions"), ("submissions", "comments"), ("RC_", "RS_"), ("RS_", "RC_"))
_OFFICE_SUFFIXES = (".xlsx", ".xls", ".ods", ".docx", ".pdf")


@contextlib.contextmanager
def local_files(path: str) -> Iterator[list[File]]:
    if path.lower().startswith(("http://", "https://")):
        with tempfile.TemporaryDirectory() as scratch:
            yield [_download(path, Path(scratch))]
    elif path.startswith("tfds:"):
        from input_pipeline import tfds_store

        yield list_folder(tfds_store.find_folder(path.removeprefix("tfds:")), path)
    else:
        yield _files_at(Path(path).expanduser(), path)


def content_digest(files: Sequence[File]) -> str:
    """Covers all that a reader goes by: a file's bytes, its own name and its split, but not its folder."""
    digest = hashlib.sha256()
    for file in files:
        parts = sorted(file.path.iterdir()) if file.tfds_split else [file.path]
        titles = file.beside(CONVOKIT_TITLES).path
        for path in (*parts, *([titles] if titles.exists() else [])):
            try:
                with path.open("rb") as stream:
                    content = hashlib.file_digest(stream, "sha256").hexdigest()
            except OSError as error:
                raise DataError(f"{path}: cannot be read: {error.strerror}") from None
            digest.update(ascii((path.name, file.split, content)).encode())
    return digest.hexdigest()


def _files_at(path: Path, name: str) -> list[File]:
    if path.is_dir():
        check_version(path)
        return list_folder(path, name)
    if not path.is_file():
        raise DataError(f"{name}: {'not a regular file' if path.exists() else 'no such file or folder'}")
    file = File(path, name)
    if file.suffix in _OFFICE_SUFFIXES:
        raise DataError(f"{name}: {file.suffix} files are not read. Save it as CSV or as plain text")
    twins = [
        file.beside(path.name.replace(own, other)) for own, other in _PUSHSHIFT_TWINS if own in path.name
    ]
    return [
        file,
        *(twin for twin in twins if twin.path.is_file() and is_pushshift(twin) and is_pushshift(file)),
    ]


def _download(url: str, folder: Path) -> File:
    name = url.partition("?")[0]  # the query may hold a token
    try:
        path = folder / (PurePosixPath(urllib.parse.urlsplit(url).path).name or "download")
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as copy:
            if response.headers.get_content_type() == "text/html":
                raise DataError("this is a web page. Give the address of the file itself")
            shutil.copyfileobj(response, copy)
            if response.length:
                raise DataError(f"the connection closed {response.length:,} bytes before the end")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DataError(f"{name}: cannot be downloaded: {error}") from None
    return File(path, name)
