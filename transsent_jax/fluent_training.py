"""The pretrained decoder as the train loop sees it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.batches import Batches
from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax.backbones.dropout import Dropout
from nlg_jax.backbones.packing import Packing
from nlg_jax.training.trainable import Term, Terms, Trainable
from transsent_jax.encodings import CHUNK_CLAUSES
from transsent_jax.model import TransSent
from transsent_jax.system import translated_vectors
from transsent_jax.trainables import SPLITS
from transsent_jax.training import Training
from transsent_jax.vocabulary import UNKNOWN, Tokens


class Tail(NamedTuple):
    vector: np.ndarray
    labels: Tokens


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    vectors: Any  # [examples, width]
    labels: Any  # [examples, length], and UNKNOWN in padding
    capacity: int = dataclasses.field(metadata={"static": True})


class Layout(NamedTuple):
    width: int
    length: int

    def load(self, row: Tail) -> int:
        return len(row.labels)

    def needs(self, rows: Sequence[Tail]) -> Sizes:
        return (sum(map(self.load, rows)),)

    def limits(self, examples: int) -> Sizes:
        return (examples * self.length,)

    def collate(self, rows: Sequence[Tail], examples: int, sizes: Sizes) -> Batch:
        return Batch(
            pad_rows([row.vector for row in rows], (examples, self.width), 0, np.float32),
            pad_rows([row.labels for row in rows], (examples, self.length), UNKNOWN),
            sizes[0],
        )


class FluentTrainable(Batches, Trainable):
    def __init__(
        self,
        config: ConfigDict,
        training: Training,
        model: TransSent,
        labels: Callable[[Sequence[str], int], list[Tokens]],
        build: Callable[[], nnx.Module],
    ) -> None:
        self._config, self._build, triples = config, build, training.triples()
        positions, spelt = config.model.positions, training.backbone.spelling.clause

        def tails(split: str) -> list[Tail]:
            vectors: list[np.ndarray] = []
            for start in range(0, len(triples[split]), CHUNK_CLAUSES):
                some = triples[split][start : start + CHUNK_CLAUSES]
                heads, markers = [each.head.encoding for each in some], [each.marker for each in some]
                vectors += list(translated_vectors(model, heads, markers, positions))
            return list(
                map(Tail, vectors, labels([spelt(row["tail"]) for row in training.splits[split]], positions))
            )

        train, validation = map(tails, SPLITS)
        super().__init__(Layout(config.model.width, positions + 1), train, validation, config.seed)

    def build(self) -> nnx.Module:
        return self._build()

    def is_new(self, parameter: str) -> bool:
        return parameter.startswith("guide.")

    def loss(self, model: Any, batch: Batch, key: Array | None) -> Terms:
        packing, dropout = (
            Packing.of(batch.labels != UNKNOWN, batch.capacity),
            Dropout(self._config.model.dropout, key),
        )
        return {
            "transfer": Term(
                model.surprise(batch.vectors, batch.labels, packing, dropout), packing.mask.sum()
            )
        }
