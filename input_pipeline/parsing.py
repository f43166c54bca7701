"""Runs spaCy over a stream of texts, on every core and in bounded memory."""

import functools
import importlib.util
import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import loky

from input_pipeline.errors import DataError

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

Item = TypeVar("Item")
Result = TypeVar("Result")

MODEL = "en_core_web_sm"
_BATCH_CHARACTERS = 50_000
_BATCHES_WITHOUT_WORKERS = 3  # starting a worker takes longer than parsing this many
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def parse(texts: Sequence[str], read: Callable[["Doc"], Result]) -> list[Result]:
    """`read` must return plain values: the parses are freed, and with them spaCy's growing vocabulary."""
    if not texts:
        return []
    with _parser().memory_zone():
        return [read(doc) for doc in _parser().pipe(texts, batch_size=64)]


def in_parallel(
    work: Callable[[list[str]], list[Result]], items: Iterable[tuple[Item, str]]
) -> Iterator[tuple[Item, Result]]:
    """Gives each item with the result for its text, in order, and reads only a few batches ahead."""
    batches = _batches(items)
    opening = list(itertools.islice(batches, _BATCHES_WITHOUT_WORKERS + 1))
    if opening and not importlib.util.find_spec(MODEL):
        raise DataError(f"Raw text needs spaCy's English parser. Run: python -m spacy download {MODEL}")
    if len(opening) <= _BATCHES_WITHOUT_WORKERS:
        for batch, texts in opening:
            yield from zip(batch, work(texts), strict=True)
        return
    workers = loky.cpu_count()
    # Unlike multiprocessing, loky neither forks JAX's threads nor imports the caller's script again.
    pool = loky.ProcessPoolExecutor(workers, initializer=_end_with, initargs=[os.getpid()], env=_ONE_THREAD)
    try:
        submitted = ((batch, pool.submit(work, texts)) for batch, texts in itertools.chain(opening, batches))
        pending: deque[tuple[list[Item], Any]] = deque(itertools.islice(submitted, 3 * workers))
        while pending:
            batch, future = pending.popleft()
            pending.extend(itertools.islice(submitted, 1))
            yield from zip(batch, future.result(), strict=True)
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """A worker would otherwise wait for ever on a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _batches(items: Iterable[tuple[Item, str]]) -> Iterator[tuple[list[Item], list[str]]]:
    batch, texts, size = list[Item](), list[str](), 0
    for item, text in items:
        batch.append(item)
        texts.append(text)
        size += len(text) + 1
        if size >= _BATCH_CHARACTERS:
            yield batch, texts
            batch, texts, size = [], [], 0
    if batch:
        yield batch, texts


@functools.cache
def _parser() -> "Language":
    import spacy

    return spacy.load(MODEL, exclude=["ner", "lemmatizer", "senter"])
