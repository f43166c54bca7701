"""Whether a model uses its input: the loss of real clauses with their own inputs and with shuffled ones."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import Array

from transsent_jax.backbone import Records
from transsent_jax.decoder import ClauseDecoder
from transsent_jax.lanes import Lanes, lay_out
from transsent_jax.vocabulary import UNKNOWN
from transsent_jax.writer import Writer

BATCH_CLAUSES = 128


def tail_losses(writer: Writer, records: Records) -> tuple[float, float]:
    """Each tail keeps its marker, so that only the head's share shows."""
    markers = [writer.backbone.marker_id(record["marker"]) for record in records]

    def vectors(at: slice, sources: Records) -> np.ndarray:
        return writer.tail_vectors([source["head"] for source in sources], markers[at])

    return _own_and_shuffled(writer, writer.model.decoder, records, "tail", vectors)


def head_losses(writer: Writer, records: Records) -> tuple[float, float]:
    """With one draw from the prior for each head, as in generation."""
    assert writer.head_generator is not None

    def vectors(at: slice, sources: Records) -> np.ndarray:
        return writer.head_vectors([source["context"] for source in sources], range(len(records))[at])

    return _own_and_shuffled(writer, writer.head_generator.decoder, records, "head", vectors)


def _own_and_shuffled(
    writer: Writer,
    decoder: ClauseDecoder,
    records: Records,
    part: str,
    vectors: Callable[[slice, Records], np.ndarray],
) -> tuple[float, float]:
    positions = writer.config.model.positions
    labels = writer.backbone.labels([record[part] for record in records], positions)
    scored = sum(token != UNKNOWN for each in labels for token in each)

    def loss(sources: Sequence) -> float:
        total = 0.0
        for start in range(0, len(records), BATCH_CLAUSES):
            at = slice(start, start + BATCH_CLAUSES)
            given = np.pad(vectors(at, sources[at]), ((0, BATCH_CLAUSES - len(labels[at])), (0, 0)))
            total += float(_surprise(decoder, given, lay_out(labels[at], positions + 1, BATCH_CLAUSES)))
        return total / scored

    order = np.random.default_rng(0).permutation(len(records))
    lender = dict(zip(order.tolist(), np.roll(order, 1).tolist(), strict=True))  # nobody keeps their own
    return loss(records), loss([records[lender[index]] for index in range(len(records))])


@jax.jit
def _surprise(decoder: ClauseDecoder, vectors: Array, lanes: Lanes) -> Array:
    return decoder.surprise([(vectors, lanes)])[0]
