"""Marker prediction (Eq 1). One such BERT becomes the encoder, and a second only judges."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax.backbones import Bert
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.packing import Packing
from nlg_jax.inference import map_rows
from nlg_jax.training.trainable import Measure, Term, Terms
from transsent_jax.backbone import Backbone, Records, clauses_of
from transsent_jax.vocabulary import Tokens


class MarkerJudge(nnx.Module):
    def __init__(self, bert: Bert, markers: int, separator: int, rngs: nnx.Rngs) -> None:
        self.bert, self.separator = bert, separator
        self.classifier = Linear(bert.config.hidden_size, markers, rngs=rngs)

    def __call__(self, ids: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        """Logits [rows, markers] for rows of [CLS] head [SEP] tail [SEP]."""
        is_separator = ids == self.separator
        in_tail = jnp.cumsum(is_separator, axis=1) - is_separator > 0
        return self.classifier(dropout(self.bert.pool(ids, in_tail.astype(jnp.int32), packing, dropout)))


def is_new(parameter: str) -> bool:
    return not parameter.startswith("bert.")


class Pair(NamedTuple):
    ids: Tokens
    marker: int


def make_pairs(records: Records, backbone: Backbone, positions: int) -> list[Pair]:
    (first, separator), clauses = backbone.edges, backbone.bert_tokens(clauses_of(records))
    return [
        Pair(
            [first, *head[:positions], separator, *tail[:positions], separator],
            backbone.marker_id(row["marker"]),
        )
        for row, head, tail in zip(records, clauses[::2], clauses[1::2], strict=True)
    ]


def pair_width(positions: int) -> int:
    return 2 * positions + 3


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PairBatch:
    ids: Any  # [examples, width], and -1 in padding
    markers: Any  # [examples]
    capacity: int = dataclasses.field(metadata={"static": True})


class PairLayout(NamedTuple):
    positions: int

    def load(self, row: Pair) -> int:
        return len(row.ids)

    def needs(self, rows: Sequence[Pair]) -> Sizes:
        return sum(map(self.load, rows)), max(map(self.load, rows))

    def limits(self, examples: int) -> Sizes:
        return examples * pair_width(self.positions), pair_width(self.positions)

    def collate(self, rows: Sequence[Pair], examples: int, sizes: Sizes) -> PairBatch:
        capacity, width = sizes
        markers = pad_rows([[row.marker for row in rows]], (1, examples), 0)[0]
        return PairBatch(pad_rows([row.ids for row in rows], (examples, width), -1), markers, capacity)


def marker_loss(judge: MarkerJudge, batch: PairBatch, key: Array | None, dropout: float) -> Terms:
    logits = judge(batch.ids, Packing.of(batch.ids >= 0, batch.capacity), Dropout(dropout, key))
    real = batch.ids[:, 0] >= 0
    surprise = optax.softmax_cross_entropy_with_integer_labels(logits.astype(jnp.float32), batch.markers)
    right = jnp.sum(logits.argmax(axis=1) == batch.markers, where=real)
    return {
        "marker": Term(surprise.sum(where=real), real.sum()),
        "accuracy": Measure(100.0 * right, real.sum()),
    }


def predict_markers(judge: MarkerJudge, pairs: Sequence[Pair], positions: int) -> list[int]:
    return marker_shares(judge, pairs, positions).argmax(axis=1).tolist()


def marker_shares(judge: MarkerJudge, pairs: Sequence[Pair], positions: int) -> np.ndarray:
    """[pairs, markers]: probabilities."""
    return np.array(map_rows(_shares, judge, [pair.ids for pair in pairs], pair_width(positions)))


@functools.partial(jax.jit, static_argnames="capacity")
def _shares(judge: MarkerJudge, ids: Array, mask: Array, capacity: int) -> Array:
    return jax.nn.softmax(judge(ids, Packing.of(mask, capacity)).astype(jnp.float32))
