"""Eq 10, plus the tail's cross-entropy through the way back, for one shard of a batch."""

import jax
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import Dropout
from nlg_jax.training.trainable import Measure, Term, Terms
from transsent_jax.batches import Batch
from transsent_jax.model import TransSent, normalise

RATIO_EPSILON = 1e-2


def transsent_loss(model: TransSent, batch: Batch, key: Array | None, config: ConfigDict) -> Terms:
    dropout, weights = Dropout(config.model.dropout, key), config.loss
    real, markers = batch.markers >= 0, jnp.maximum(batch.markers, 0)

    z = model.represent(batch.encodings)
    projected = model.to_relation_space(z, markers.repeat(2))
    head, tail = projected[0::2], projected[1::2]
    translated = model.translate(head, markers)

    # The targets are held still, or the two clauses could simply be pulled together.
    def distance_to(target: Array) -> Array:
        return jnp.mean((translated - jax.lax.stop_gradient(normalise(target))) ** 2, axis=1)

    distance = distance_to(tail)  # Eq 8
    ratio = distance / (distance_to(head) + RATIO_EPSILON)  # Eq 9

    groups = [(dropout(z), batch.clauses), (dropout(model.to_discourse_space(translated)), batch.tails)]
    reconstruction, transfer = model.decoder.surprise(groups, dropout)

    examples = real.sum()
    norms = {"head_norm": head, "tail_norm": tail, "translated_norm": translated}
    return {
        "reconstruction": Term(reconstruction / 2, examples),  # Eq 4
        "distance": Term(distance.sum(where=real), examples, weights.distance_weight),
        "ratio": Term(ratio.sum(where=real), examples, weights.ratio_weight),
        "transfer": Term(transfer, examples, weights.transfer_weight),
        **{name: Measure(_length(x).sum(where=real), examples) for name, x in norms.items()},
    }


def _length(x: Array) -> Array:
    return jnp.linalg.norm(jax.lax.stop_gradient(x).astype(jnp.float32), axis=1)
