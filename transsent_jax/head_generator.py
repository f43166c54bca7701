"""Writes heads: a sentence VAE (Bowman et al., 2016), or with earlier turns a CVAE (Zhao et al., 2017)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.lstm import Lstm
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.training.trainable import Measure, Term, Terms
from transsent_jax.config import DIALOGUE
from transsent_jax.decoder import ClauseDecoder
from transsent_jax.head_batches import HeadBatch
from transsent_jax.lanes import Lanes
from transsent_jax.vocabulary import END, START, UNKNOWN

ACTIVE_VARIANCE = 0.01  # a latent unit is active if its posterior mean varies this much over the data
BAG_WEIGHT = 0.5


class Gaussian(NamedTuple):
    mean: Array
    log_variance: Array

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_variance / 2) * noise

    def divergence_from(self, prior: "Gaussian") -> Array:
        """KL(self || prior) for each unit."""
        spread = (jnp.exp(self.log_variance) + (self.mean - prior.mean) ** 2) * jnp.exp(-prior.log_variance)
        return (prior.log_variance - self.log_variance + spread - 1) / 2


class ContextEncoder(nnx.Module):
    """An LSTM over the turns, each the mean of its embeddings, and the prior that follows from it."""

    def __init__(self, width: int, latent: int, *, rngs: nnx.Rngs) -> None:
        self.lstm = Lstm(width, width, dtype=jnp.float32, rngs=rngs)
        self.prior = Linear(2 * width, 2 * latent, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, embedded: Array, real: Array) -> Array:
        """[rows, turns, subwords, width] -> [rows, 2 * width]: the last state, and all subwords' mean."""
        totals, counts = embedded.sum(axis=2, where=real[..., None]), real.sum(axis=2, keepdims=True)
        turns = (totals / jnp.sqrt(jnp.maximum(counts, 1))).swapaxes(0, 1)
        last = self.lstm(self.lstm.drive(turns), jnp.zeros(turns.shape[:2], bool))[-1]
        return jnp.concatenate(
            [last, totals.sum(axis=1) / jnp.sqrt(jnp.maximum(counts.sum(axis=1), 1))], axis=1
        )


class HeadGenerator(nnx.Module):
    def __init__(self, vocab_size: int, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, latent, dtype = config.heads.width, config.heads.latent, compute_dtype(config.model.dtype)
        context = 2 * width if config.task == DIALOGUE else 0
        self.latent = latent
        self.context_encoder = ContextEncoder(width, latent, rngs=rngs) if context else None
        self.reader = Lstm(width, width, dtype=dtype, rngs=rngs)
        self.recognition = Linear(width + context, 2 * latent, rngs=rngs)
        self.bag = Linear(latent + context, width, dtype=dtype, rngs=rngs)
        self.decoder = ClauseDecoder(vocab_size, latent + context, width, dtype=dtype, rngs=rngs)

    def prior(self, turns: Array, dropout: Dropout = NO_DROPOUT) -> tuple[Gaussian, Array]:
        """The latent's distribution and the context's vector, which is empty for the VAE."""
        if self.context_encoder is None:
            zeros = jnp.zeros((len(turns), self.latent))
            return Gaussian(zeros, zeros), zeros[:, :0]
        context = dropout(self.context_encoder(self.decoder.embed(turns), turns != UNKNOWN))
        return Gaussian(*jnp.split(self.context_encoder.prior(context), 2, axis=1)), context

    def posterior(self, heads: Lanes, context: Array) -> Gaussian:
        hidden = self.reader(self.reader.drive(self.decoder.embed(heads.labels)), heads.inputs == START)
        final = jnp.where((heads.labels == END)[..., None], hidden, 0).reshape(heads.labels.size, -1)
        read = jax.ops.segment_sum(final, heads.clause.ravel(), len(context))
        return Gaussian(*jnp.split(self.recognition(jnp.concatenate([read, context], axis=1)), 2, axis=1))

    def draw(self, turns: Array, noise: Array) -> Array:
        """The vector from which the decoder writes a head."""
        prior, context = self.prior(turns)
        return jnp.concatenate([prior.sample(noise), context], axis=1)


def head_loss(model: HeadGenerator, batch: HeadBatch, key: Array | None, config: ConfigDict) -> Terms:
    dropout, real, heads = Dropout(config.model.dropout, key), batch.real, batch.heads
    prior, context = model.prior(batch.turns, dropout)
    posterior = model.posterior(heads, context)
    vector = jnp.concatenate([posterior.sample(batch.noise), context], axis=1)
    (reconstruction,) = model.decoder.surprise([(vector, heads)], dropout)

    # The bag of words can be predicted only from the vector, so the decoder cannot do without it.
    log_bag = jax.nn.log_softmax(model.decoder.tokens.logits(model.bag(vector)))
    bag = -jnp.sum(log_bag[heads.clause, heads.labels], where=heads.labels > UNKNOWN)

    divergence, examples = posterior.divergence_from(prior), real.sum()
    paid = jnp.maximum(divergence, config.heads.free_nats).sum(where=real[:, None])
    shift = posterior.mean - prior.mean
    return {
        "reconstruction": Term(reconstruction, examples),
        "bow": Term(bag, examples, BAG_WEIGHT),
        "kl": Term(paid, examples, batch.kl_weight),
        "kl_nats": Measure(divergence.sum(where=real[:, None]), examples),
        "kl_weight": Measure(batch.kl_weight * examples, examples),
        "active_units": Measure(
            jnp.stack([shift, shift**2]).sum(1, where=real[:, None]), examples, _count_active
        ),
    }


def _count_active(moments: Array) -> Array:
    return jnp.sum(moments[1] - moments[0] ** 2 > ACTIVE_VARIANCE)
