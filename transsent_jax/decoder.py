"""The LSTM that writes a clause from a vector (Eq 3), in training and in the sampling loop."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, TokenTable
from nlg_jax.backbones.lstm import Lstm, LstmState
from nlg_jax.training.cross_entropy import summed_cross_entropy
from transsent_jax.lanes import Lanes
from transsent_jax.vocabulary import START, UNKNOWN


class DecoderState(NamedTuple):
    lstm: LstmState
    guidance: Array  # [rows, 4 * width], the vector's share of the gates


class ClauseDecoder(nnx.Module):
    """The vector enters the gates at every step. The output matrix is the embedding."""

    def __init__(self, vocab_size: int, vector: int, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.tokens = TokenTable(vocab_size, width, dtype=dtype, rngs=rngs)
        # Subwords are numbered by frequency, so Zipf's law gives a start. Otherwise the gates saturate
        # in the first steps to say what a bias can.
        self.tokens.bias[...] = -jnp.log1p(jnp.arange(self.tokens.bias.shape[0]))
        self.tokens.embedding[...] = (
            jax.random.normal(rngs.params(), self.tokens.embedding.shape) * width**-0.5
        )
        self.guide = Linear(vector, 4 * width, use_bias=False, dtype=dtype, rngs=rngs)
        self.lstm = Lstm(width, width, dtype=dtype, rngs=rngs)

    def embed(self, tokens: Array) -> Array:
        return self.tokens.embed(tokens) * self.lstm.width**0.5  # output weights are too small for inputs

    def unroll(self, groups: Sequence[tuple[Array, Lanes]], dropout: Dropout = NO_DROPOUT) -> list[Array]:
        """For each group of vectors and their clauses, the states: [length, lanes, width]."""
        inputs = jnp.concatenate([lanes.inputs for _, lanes in groups], axis=1)
        guidance = jnp.concatenate([self.guide(vectors)[lanes.clause] for vectors, lanes in groups], axis=1)
        hidden = dropout(self.lstm(self.lstm.drive(dropout(self.embed(inputs))) + guidance, inputs == START))
        return jnp.split(hidden, np.cumsum([lanes.inputs.shape[1] for _, lanes in groups])[:-1], axis=1)

    def cross_entropy(self, states: Array, lanes: Lanes) -> Array:
        labels = lanes.labels.ravel()
        return summed_cross_entropy(self.tokens, states.reshape(len(labels), -1), labels, labels != UNKNOWN)

    def surprise(self, groups: Sequence[tuple[Array, Lanes]], dropout: Dropout = NO_DROPOUT) -> list[Array]:
        """For each group, the sum of -log p(clause | vector)."""
        return list(map(self.cross_entropy, self.unroll(groups, dropout), (lanes for _, lanes in groups)))

    def start(self, inputs: Array, length: int) -> DecoderState:
        return DecoderState(self.lstm.start(len(inputs)), self.guide(inputs))

    def advance(self, state: DecoderState, token: Array) -> DecoderState:
        return state._replace(
            lstm=self.lstm.step(state.lstm, self.lstm.drive(self.embed(token)) + state.guidance)
        )

    def step(self, state: DecoderState, token: Array) -> tuple[Array, DecoderState]:
        state = self.advance(state, token)
        return writable(self.tokens.logits(state.lstm.hidden)), state


def writable(logits: Array) -> Array:
    return jnp.where(jnp.isin(jnp.arange(logits.shape[1]), jnp.array([START, UNKNOWN])), -jnp.inf, logits)
