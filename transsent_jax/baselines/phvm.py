"""PHVM (Shao et al., 2019): a latent for the plan, a decoder over sentences, and a latent for each sentence.

As the paper adapts it, the marker is the only input item, so the plan's one group is that marker. The head
stands as the first sentence, and the tail is the second.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.lstm import BiLstm, Lstm, LstmState
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.training.trainable import Term, Terms
from transsent_jax.backbone import Backbone
from transsent_jax.baselines import tails
from transsent_jax.baselines.tails import Batch, Inputs, TailModel
from transsent_jax.decoder import ClauseDecoder, DecoderState
from transsent_jax.latents import Gaussian, bag_term, kl_terms
from transsent_jax.model import standardise
from transsent_jax.vocabulary import START


class Latent(nnx.Module):
    """Its prior sees a condition. Its posterior also sees the text to be written."""

    def __init__(self, condition: int, text: int, size: int, rngs: nnx.Rngs) -> None:
        self.prior = Linear(condition, 2 * size, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.posterior = Linear(condition + text, 2 * size, rngs=rngs)

    def __call__(self, condition: Array, text: Array | None) -> tuple[Gaussian, Gaussian]:
        """The distribution to draw from, and the prior."""
        prior = Gaussian.of(self.prior(condition))
        return prior if text is None else Gaussian.of(self.posterior(_joined(condition, text))), prior


class Phvm(TailModel):
    def __init__(self, backbone: Backbone, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, size = config.model.width, config.heads.latent
        dtype = compute_dtype(config.model.dtype)
        self.marker_vectors = nnx.Param(jax.random.normal(rngs.params(), (len(backbone.markers), width)))
        self.reader = BiLstm(width, width, dtype=dtype, rngs=rngs)
        self.plan_latent, self.sentence_latent = (Latent(2 * width, width, size, rngs) for _ in range(2))
        self.opening = Linear(width + size, width, dtype=dtype, rngs=rngs)
        self.sentences = Lstm(width, width, dtype=dtype, rngs=rngs)
        self.bag = Linear(2 * (width + size), width, dtype=dtype, rngs=rngs)
        self.decoder = ClauseDecoder(
            backbone.vocabulary.size, 2 * (width + size), width, dtype=dtype, rngs=rngs
        )

    def read(self, ids: Array, dropout: Dropout) -> Array:
        states = self.reader(dropout(self.decoder.embed(ids)), ids == START)
        return standardise(states.sum(axis=1, where=(ids != START)[..., None]))

    def vector(self, inputs: Inputs, tail: Array | None, dropout: Dropout = NO_DROPOUT) -> tuple[Any, ...]:
        """The word decoder's vector, then what both latents were drawn from, then their prior."""
        group, head = self.marker_vectors[inputs.markers], self.read(inputs.heads, dropout)
        plan_noise, sentence_noise = jnp.split(inputs.noise, 2, axis=1)
        plan = self.plan_latent(_joined(group, head), tail)
        z_plan = plan[0].sample(plan_noise)
        opening = jnp.tanh(self.opening(_joined(group, z_plan))).astype(jnp.float32)
        so_far = standardise(
            self.sentences.step(LstmState(opening, opening), self.sentences.drive(head)).hidden
        )
        sentence = self.sentence_latent(_joined(group, so_far), tail)
        vector = _joined(so_far, group, z_plan, sentence[0].sample(sentence_noise))
        return vector, *jax.tree.map(_joined, plan, sentence)

    def loss(self, batch: Batch, dropout: Dropout, config: ConfigDict) -> Terms:
        vector, posterior, prior = self.vector(batch.inputs, self.read(batch.tails, dropout), dropout)
        (surprise,) = self.decoder.surprise([(vector, batch.lanes)], dropout)
        return {
            "transfer": Term(surprise, batch.real.sum()),
            "bow": bag_term(self.decoder.tokens.logits(self.bag(vector)), batch.lanes, batch.real),
            **kl_terms(posterior, prior, batch.real, batch.kl_weight, free_nats=0.0),
        }

    def start(self, inputs: Inputs, length: int) -> DecoderState:
        return self.decoder.start(self.vector(inputs, None)[0], length)

    def step(self, state: DecoderState, token: Array) -> tuple[Array, DecoderState]:
        return self.decoder.step(state, token)


def _joined(*parts: Array) -> Array:
    return jnp.concatenate(parts, axis=1)


train = functools.partial(tails.train, Phvm)
load = functools.partial(tails.BaselineWriter, Phvm)
