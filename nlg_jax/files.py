"""Files on a disk or in a bucket. A write leaves either the whole file or none of it."""

import atexit
import contextlib
import functools
import json
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from etils.epath import Path

from nlg_jax.hashing import content_hash

__all__ = ["Path"]


def in_bucket(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def to_path(name: str | os.PathLike[str]) -> Path:
    if in_bucket(name):
        import fsspec.config

        # Other hosts, and Orbax, write behind the back of a cached listing.
        fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return Path(name).expanduser()


def resolved(path: Path) -> Path:
    """Absolute, with links followed. epath's own `resolve` would take gs:// for a local folder."""
    return path if in_bucket(path) else Path(os.path.realpath(path))


def write_bytes(path: Path, content: bytes) -> None:
    if in_bucket(path):  # an object appears whole, and a bucket has neither folders nor renames
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with open(partial, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    os.replace(partial, path)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def write_json_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_json_lines(path: Path) -> list[Any]:
    """Reads what `write_json_lines` wrote. Users' files go through `input_pipeline`."""
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def children(folder: Path) -> list[Path]:
    """Sorted. In a bucket, an empty folder is a missing one."""
    try:  # not `is_dir`, which takes a network error for a no
        return sorted(folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        return []


def copy(source: Path, target: Path, last: str = "", link: bool = False) -> None:
    """Copies a file or a folder. The entry named `last` arrives last, and so shows that the copy is whole.

    With `link`, files that will never change share their space, where the disk allows it.
    """
    if source.is_dir():
        for child in sorted(children(source), key=lambda child: child.name == last):
            copy(child, target / child.name, link=link)
    else:
        if not in_bucket(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # it may be a link to the source
            if link:
                with contextlib.suppress(OSError):
                    return os.link(source, target)
        source.copy(target, overwrite=True)


def on_disk(path: Path) -> Path:
    """`path` itself, or for a bucket's path a stand-in on this machine that lasts as long as the process."""
    return Path(_scratch(), content_hash(str(path.parent)), path.name) if in_bucket(path) else path


def local_copy(name: str | os.PathLike[str]) -> pathlib.Path:
    """A file or folder where any library can open it. A bucket's is downloaded once."""
    path = to_path(name)
    if in_bucket(path) and not on_disk(path).exists():
        if not path.exists():
            raise FileNotFoundError(f"{path}: no such file or folder")
        copy(path, on_disk(path))
    return pathlib.Path(on_disk(path))


def upload(path: Path, last: str = "") -> None:
    """Makes `path` hold what was written to `on_disk(path)`."""
    if in_bucket(path):
        copy(on_disk(path), path, last)


@functools.cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="planet-jax-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
