"""The frozen BERT's last layer for single clauses. A training clause is encoded once, and kept on disk."""

import functools
import io
import logging
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nlg_jax import files, hosts
from nlg_jax.backbones import Bert
from nlg_jax.backbones.packing import Packing
from nlg_jax.files import Path
from nlg_jax.inference import map_rows
from nlg_jax.spreading import progress
from transsent_jax.backbone import Backbone

log = logging.getLogger(__name__)

CHUNK_CLAUSES = 2048

Ids = tuple[int, ...]


def clause_rows(clauses: Sequence[str], backbone: Backbone, positions: int, label: str) -> list[Ids]:
    """[CLS] clause [SEP], cut to the positions that Eq 2 has."""
    (first, separator), tokens = backbone.edges, backbone.bert_tokens(clauses)
    if cut := sum(len(each) > positions for each in tokens):
        log.warning("%s: %d clause(s) cut to their first model.positions=%d subwords", label, cut, positions)
    return [(first, *each[:positions], separator) for each in tokens]


def encode(bert: Bert, rows: Sequence[Ids], positions: int) -> list[np.ndarray]:
    """[subwords, width] in float16 for each row, without [CLS] and [SEP]."""
    states = map_rows(_last_layer, bert, rows, positions + 2)
    return [each[1 : len(row) - 1] for row, each in zip(rows, states, strict=True)]


def side_by_side(encodings: Sequence[np.ndarray], shape: tuple[int, int, int]) -> np.ndarray:
    """Eq 2's concatenation, for a `shape` of (rows, positions, width). Padding is zeros."""
    joined = np.zeros(shape, np.float16)
    for row, encoding in zip(joined, encodings, strict=False):
        row[: len(encoding)] = encoding
    return joined.reshape(len(joined), -1)


class EncodingStore:
    """Files of [subwords, width], in which each distinct clause has one stretch."""

    def __init__(self, rows: Sequence[Ids], folder: Path) -> None:
        distinct = sorted(set(rows), key=lambda row: (len(row), row))
        self._chunks = [distinct[at : at + CHUNK_CLAUSES] for at in range(0, len(distinct), CHUNK_CLAUSES)]
        self._paths = [folder / f"{number}.npy" for number in range(len(self._chunks))]

    def fill(self, bert: Bert, positions: int) -> None:
        done = hosts.on_leader(lambda: [path.exists() for path in self._paths])
        with progress("encode", len(done), "chunk", initial=sum(done)) as bar:
            for path, rows, is_done in zip(self._paths, self._chunks, done, strict=True):
                if not is_done:
                    hosts.on_leader(functools.partial(_write, path, encode(bert, rows, positions)))
                    bar.update()

    def open(self) -> dict[Ids, np.ndarray]:
        """Views of the files: nothing is read until a batch needs it."""
        encodings: dict[Ids, np.ndarray] = {}
        for path, rows in zip(self._paths, self._chunks, strict=True):
            ends = np.cumsum([len(row) - 2 for row in rows])
            encodings.update(
                zip(rows, np.split(np.asarray(np.load(files.local_copy(path), "r")), ends[:-1]), strict=True)
            )
        return encodings


def _write(path: Path, encodings: Sequence[np.ndarray]) -> None:
    np.save(content := io.BytesIO(), np.concatenate(encodings))
    files.write_bytes(path, content.getvalue())


@functools.partial(jax.jit, static_argnames="capacity")
def _last_layer(bert: Bert, ids: Array, mask: Array, capacity: int) -> Array:
    packing = Packing.of(mask, capacity)
    return packing.unpack(bert.encode(ids, jnp.zeros_like(ids), packing).astype(jnp.float16))
