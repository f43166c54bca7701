"""Which files of a folder hold data, and which split each one stands for."""

import dataclasses
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from input_pipeline.errors import DataError
from input_pipeline.readers.archives import ARCHIVE_SUFFIXES
from input_pipeline.readers.files import File
from input_pipeline.readers.tables import TABLE_SUFFIXES
from input_pipeline.settings import SPLIT_NAMES

logger = logging.getLogger(__name__)

_TEXT_SUFFIXES = ("", ".txt", ".text", ".raw", ".tokens", ".conllu", ".xml")
_DATA_SUFFIXES = {*TABLE_SUFFIXES, *ARCHIVE_SUFFIXES, *_TEXT_SUFFIXES, *(f".{name}" for name in SPLIT_NAMES)}
_NOT_DATA = re.compile(r"readme|licen[cs]e|data_card\.json|dialogues_(?:act|emotion|topic)")
_CONVOKIT_TEXTS = "utterances.jsonl"


def list_folder(folder: Path, name: str) -> list[File]:
    """Names count as splits only if they name two or more, so that "The Night Train.txt" stays a book."""
    found = _tfds_splits(folder, name) if _is_tfds(folder) else _files_under(folder, name)
    files = [file for file in found if file.suffix in _DATA_SUFFIXES and not _NOT_DATA.match(file.plain_name)]
    if files and not _is_tfds(folder):
        files = _with_splits(files, folder)
    if len({file.split for file in files} - {""}) > 1:
        files = [file for file in files if file.split]
        _refuse_rival_files(files)
    else:
        files = [dataclasses.replace(file, split="") for file in files]
    used = {file.name for file in files}
    if unused := [
        file.name for file in found if file.name not in used and file.plain_name != "data_card.json"
    ]:
        logger.warning(
            "%d files are not data, or name no split, and are not read: %s", len(unused), unused[:5]
        )
    if not files:
        raise DataError(f"{name}: no data files found")
    return files


def _tfds_splits(folder: Path, name: str) -> list[File]:
    from input_pipeline import tfds_store

    splits = tfds_store.split_names(folder)
    return [File(folder, f"{name}, split {theirs}", ours, theirs) for theirs, ours in splits.items()]


def _files_under(folder: Path, name: str) -> list[File]:
    return [File(path, f"{name.rstrip('/')}/{path.relative_to(folder)}") for path in _walk(folder)]


def _with_splits(files: list[File], folder: Path) -> list[File]:
    """A folder that holds all the splits, such as an archive's training_data/, names no split."""
    named = [file.path for file in files if _split_named(file.path.relative_to(folder))]
    shared = os.path.commonpath([path.parent for path in named] or [folder])
    splits = {path: _split_named(path.relative_to(shared)) for path in named}
    return [dataclasses.replace(file, split=splits.get(file.path, "")) for file in files]


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: cannot be read: {error.strerror}")

    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if Path(parent).resolve() in seen or _is_tfds(Path(parent)):  # `prepare` leaves a TFDS copy
            folders.clear()
            continue
        seen.add(Path(parent).resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        names = [_CONVOKIT_TEXTS] if {_CONVOKIT_TEXTS, "conversations.json"} <= set(names) else names
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$")))


def _is_tfds(folder: Path) -> bool:
    return (folder / "dataset_info.json").is_file() and (folder / "features.json").is_file()


def _split_named(relative: Path) -> str:
    """A folder's name goes before a file's: test/night_train.txt is for testing."""
    for part in relative.parts:
        words = (word.removesuffix("set").removesuffix("data") for word in re.findall("[a-z]+", part.lower()))
        named = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        if len(named) == 1:
            return named.pop()
    return ""


def _refuse_rival_files(files: list[File]) -> None:
    """Shards of a split are read together. test.jsonl beside test.csv or test_old.jsonl is not a shard."""
    neighbours = defaultdict(list)
    for file in files:
        if _split_named(Path(file.path.name)):
            neighbours[file.path.parent, file.split].append(file)
    for (_, split), rivals in neighbours.items():
        if len(rivals) > 1 and any(Path(file.plain_name).stem in SPLIT_NAMES for file in rivals):
            raise DataError(
                f"Both {rivals[0].name} and {rivals[1].name} could be the {split} split. "
                f"Move one away, or put both in a folder called {split}"
            )
