"""Writes heads: a sentence VAE (Bowman et al., 2016), or with earlier turns a CVAE (Zhao et al., 2017)."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.lstm import Lstm
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.training.trainable import Term, Terms
from transsent_jax.config import DIALOGUE
from transsent_jax.decoder import ClauseDecoder
from transsent_jax.head_batches import HeadBatch
from transsent_jax.lanes import Lanes
from transsent_jax.latents import Gaussian, bag_term, kl_terms
from transsent_jax.vocabulary import END, START, UNKNOWN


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
    def __init__(self, vocab_size: int, config: ConfigDict, rngs: nnx.Rngs, given: int = 0) -> None:
        width, latent, dtype = config.heads.width, config.heads.latent, compute_dtype(config.model.dtype)
        context = 2 * width if config.task == DIALOGUE else 0
        self.latent = latent
        self.context_encoder = ContextEncoder(width, latent, rngs=rngs) if context else None
        context += given
        self.reader = Lstm(width, width, dtype=dtype, rngs=rngs)
        self.recognition = Linear(width + context, 2 * latent, rngs=rngs)
        self.bag = Linear(latent + context, width, dtype=dtype, rngs=rngs)
        self.decoder = ClauseDecoder(vocab_size, latent + context, width, dtype=dtype, rngs=rngs)

    def prior(self, turns: Array, given: Array, dropout: Dropout = NO_DROPOUT) -> tuple[Gaussian, Array]:
        """The latent's distribution and the vector of the context and of what is `given`."""
        if self.context_encoder is None:
            zeros = jnp.zeros((len(turns), self.latent))
            return Gaussian(zeros, zeros), given
        context = dropout(self.context_encoder(self.decoder.embed(turns), turns != UNKNOWN))
        return Gaussian.of(self.context_encoder.prior(context)), jnp.concatenate([context, given], axis=1)

    def posterior(self, heads: Lanes, context: Array) -> Gaussian:
        hidden = self.reader(self.reader.drive(self.decoder.embed(heads.labels)), heads.inputs == START)
        final = jnp.where((heads.labels == END)[..., None], hidden, 0).reshape(heads.labels.size, -1)
        read = jax.ops.segment_sum(final, heads.clause.ravel(), len(context))
        return Gaussian.of(self.recognition(jnp.concatenate([read, context], axis=1)))

    def draw(self, turns: Array, given: Array, noise: Array) -> Array:
        """The vector from which the decoder writes a head."""
        prior, context = self.prior(turns, given)
        return jnp.concatenate([prior.sample(noise), context], axis=1)


def head_loss(model: HeadGenerator, batch: HeadBatch, key: Array | None, config: ConfigDict) -> Terms:
    dropout, real, heads = Dropout(config.model.dropout, key), batch.real, batch.heads
    prior, context = model.prior(batch.turns, batch.given, dropout)
    posterior = model.posterior(heads, context)
    vector = jnp.concatenate([posterior.sample(batch.noise), context], axis=1)
    (reconstruction,) = model.decoder.surprise([(vector, heads)], dropout)
    return {
        "reconstruction": Term(reconstruction, real.sum()),
        "bow": bag_term(model.decoder.tokens.logits(model.bag(vector)), heads, real),
        **kl_terms(posterior, prior, real, batch.kl_weight, config.heads.free_nats),
    }
