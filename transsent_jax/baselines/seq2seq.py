"""Seq2Seq (Nguyen et al., 2017): bidirectional LSTMs read the head, and the decoder attends to it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import MASKED, Linear
from nlg_jax.backbones.lstm import BiLstm
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.training.trainable import Term, Terms
from transsent_jax.backbone import Backbone
from transsent_jax.baselines import tails
from transsent_jax.baselines.tails import Batch, Inputs, TailModel
from transsent_jax.decoder import ClauseDecoder, DecoderState, writable
from transsent_jax.model import standardise
from transsent_jax.vocabulary import START

LAYERS = 2


class State(NamedTuple):
    decoder: DecoderState
    memory: Array  # [rows, length, width]
    real: Array  # [rows, length]


class Seq2Seq(TailModel):
    def __init__(self, backbone: Backbone, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, dtype = config.model.width, compute_dtype(config.model.dtype)
        self.marker_vectors = nnx.Param(jax.random.normal(rngs.params(), (len(backbone.markers), width)))
        self.readers = nnx.List(BiLstm(width, width, dtype=dtype, rngs=rngs) for _ in range(LAYERS))
        self.decoder = ClauseDecoder(backbone.vocabulary.size, 2 * width, width, dtype=dtype, rngs=rngs)
        self.query, self.combine = (
            Linear(width, width, dtype=dtype, rngs=rngs),
            Linear(width, width, dtype=dtype, rngs=rngs),
        )

    def read(self, inputs: Inputs, dropout: Dropout = NO_DROPOUT) -> tuple[Array, Array, Array]:
        """The decoder's vector, which holds the marker, the head's states, and which of them are real."""
        x, real = self.decoder.embed(inputs.heads), inputs.heads != START
        for reader in self.readers:
            x = x + reader(dropout(x), ~real)
        summary = standardise(x.sum(axis=1, where=real[..., None]))
        return jnp.concatenate([summary, self.marker_vectors[inputs.markers]], axis=1), x, real

    def attend(self, hidden: Array, memory: Array, real: Array) -> Array:
        """Each of [..., width] looks at its own [..., length, width]."""
        scores = jnp.einsum("...w,...lw->...l", self.query(hidden), memory) * hidden.shape[-1] ** -0.5
        weights = jax.nn.softmax(jnp.where(real, scores, MASKED))
        return hidden + self.combine(jnp.einsum("...l,...lw->...w", weights, memory))

    def loss(self, batch: Batch, dropout: Dropout, config: ConfigDict) -> Terms:
        (vector, memory, real), lanes = self.read(batch.inputs, dropout), batch.lanes
        (hidden,) = self.decoder.unroll([(dropout(vector), lanes)], dropout)
        attended = self.attend(hidden, memory[lanes.clause], real[lanes.clause])
        return {"transfer": Term(self.decoder.cross_entropy(attended, lanes), batch.real.sum())}

    def start(self, inputs: Inputs, length: int) -> State:
        vector, memory, real = self.read(inputs)
        return State(self.decoder.start(vector, length), memory, real)

    def step(self, state: State, token: Array) -> tuple[Array, State]:
        decoder = self.decoder.advance(state.decoder, token)
        attended = self.attend(decoder.lstm.hidden, state.memory, state.real)
        return writable(self.decoder.tokens.logits(attended)), state._replace(decoder=decoder)


train = functools.partial(tails.train, Seq2Seq)
load = functools.partial(tails.BaselineWriter, Seq2Seq)
