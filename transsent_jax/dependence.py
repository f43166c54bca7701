"""Whether a model uses its input: the loss of real clauses with their own inputs and with shuffled ones."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from input_pipeline.packing import pad_rows
from nlg_jax.decoding.sampler import Decoder
from nlg_jax.inference import map_arrays
from transsent_jax.backbone import Records
from transsent_jax.vocabulary import START, UNKNOWN
from transsent_jax.writer import CHUNK_RECORDS, TailWriter


def tail_losses(writer: TailWriter, records: Records) -> tuple[float, float]:
    """Each tail keeps its marker, so that only the head's share shows."""
    markers = [writer.backbone.marker_id(record["marker"]) for record in records]

    def decoding(at: slice, sources: Records) -> tuple[Decoder, Any]:
        return writer.for_tails([source["head"] for source in sources], markers[at], range(len(records))[at])

    return _own_and_shuffled(writer, records, "tail", writer.tail_vocabulary, decoding)


def head_losses(writer: TailWriter, records: Records) -> tuple[float, float]:
    """With one draw from the prior for each head, as in generation."""

    def decoding(at: slice, sources: Records) -> tuple[Decoder, Any]:
        return writer.for_heads([source["context"] for source in sources], range(len(records))[at])

    return _own_and_shuffled(writer, records, "head", writer.backbone.vocabulary, decoding)


def _own_and_shuffled(
    writer: TailWriter,
    records: Records,
    part: str,
    vocabulary: Any,
    decoding: Callable[[slice, Records], tuple[Decoder, Any]],
) -> tuple[float, float]:
    spelt = [writer.backbone.spelling.clause(record[part]) for record in records]
    clauses = vocabulary.labels(spelt, writer.config.model.positions)
    labels = pad_rows(clauses, (len(clauses), max(map(len, clauses))), UNKNOWN)

    def loss(sources: Records) -> float:
        total = 0.0
        for start in range(0, len(records), CHUNK_RECORDS):
            decoder, inputs = decoding(at := slice(start, start + CHUNK_RECORDS), sources[at])
            total += float(map_arrays(_surprise, decoder, inputs, labels[at]).sum())
        return total / int(np.sum(labels != UNKNOWN))

    order = np.random.default_rng(0).permutation(len(records))
    lender = dict(zip(order.tolist(), np.roll(order, 1).tolist(), strict=True))  # nobody keeps their own
    return loss(records), loss([records[lender[index]] for index in range(len(records))])


@jax.jit
def _surprise(decoder: Decoder, inputs: Any, labels: Array) -> Array:
    def step(carried: tuple[Any, Array], label: Array) -> tuple[tuple[Any, Array], Array]:
        logits, state = decoder.step(*carried)
        return (state, label), optax.softmax_cross_entropy_with_integer_labels(logits, label)

    start = decoder.start(inputs, labels.shape[1]), jnp.full(len(labels), START, labels.dtype)
    return jax.lax.scan(step, start, labels.T)[1].sum(axis=0, where=labels.T != UNKNOWN)
