"""SSPLANNER (Kang and Hovy, 2020): BART predicts the whole text's keywords, and its decoder reads them."""

import functools

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones import Bart
from nlg_jax.backbones.attention import Memory
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.packing import Packing
from nlg_jax.errors import UsageError
from planet_jax import system
from planet_jax.model import Encoded, Planet

KEYWORDS = 32
SOURCE_BONUS = 3.0  # at first, a word of the source is about twenty times as likely as otherwise


class SsPlanner(Planet):
    """The keyword head is PLANET's own planner, on the mean of the encoder's states."""

    def __init__(self, bart: Bart, config: ConfigDict, rngs: nnx.Rngs) -> None:
        super().__init__(bart, config, rngs)
        if self.planner is None or self.selection is not None:
            raise UsageError("ssplanner needs loss.bow_weight above 0 and model.selection=false")
        width = bart.config.d_model
        self.source_bonus = nnx.Param(jnp.full(1, SOURCE_BONUS))
        self.keyword_reader = Linear(width, width, dtype=bart.dtype, rngs=rngs)

    def encode(
        self, source: Array, capacity: int | None, phrases: int, dropout: Dropout = NO_DROPOUT
    ) -> Encoded:
        assert self.planner is not None
        bart, packing = self.bart, self.bart.packing(source, capacity)
        states, real = bart.encode(source, packing, dropout), packing.mask[..., None]
        bag = self.planner(packing.unpack(states).sum(axis=1, where=real) / jnp.maximum(real.sum(axis=1), 1))
        in_source = jnp.zeros(bag.shape).at[jnp.arange(len(source))[:, None], source].set(1)
        bag += self.source_bonus[...] * in_source

        # Training reads predicted keywords too, so that decoding meets nothing new.
        best, keywords = jax.lax.top_k(bag, KEYWORDS)
        like_source = bart.encoder.layers[-1].output_norm  # gives them the scale that the decoder expects
        vectors = like_source(self.keyword_reader(bart.tokens.embed(keywords)))
        vectors *= jnp.exp((best - best[:, :1]) / 2)[..., None].astype(vectors.dtype)  # unlikely ones fade
        all_real = Packing(jnp.ones(keywords.shape, bool))
        planned = bart.remember_source(dropout(all_real.pack(vectors)), all_real)
        return Encoded(list(map(_joined, bart.remember_source(states, packing), planned)), None, bag)

    def plan(self, latent: Array, bag: Array | None) -> tuple[Array, int]:
        assert bag is not None
        return bag, self.bart.config.bos_token_id


def _joined(first: Memory, second: Memory) -> Memory:
    return Memory(*map(jnp.concatenate, zip(first, second, strict=True), (2, 2, 1)))


train = functools.partial(system.train, kind=SsPlanner)
load = functools.partial(system.load, kind=SsPlanner)
