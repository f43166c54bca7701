"""BERT (Devlin et al., 2019). Hidden states are packed, [tokens, width]; ids are padded, [rows, length]."""

import dataclasses
import os
from typing import ClassVar, Self

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from nlg_jax.backbones import pretrained, weight_names
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, TokenTable, layer_norm, normal
from nlg_jax.backbones.packing import Packing
from nlg_jax.backbones.transformer import Layer, LayerShape


@dataclasses.dataclass(frozen=True)
class BertConfig(pretrained.Config):
    """The defaults are BERT-base's."""

    model_type: ClassVar[str] = "bert"
    vocab_size: int = 30522
    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    intermediate_size: int = 3072
    hidden_act: str = "gelu"
    max_position_embeddings: int = 512
    type_vocab_size: int = 2
    layer_norm_eps: float = 1e-12
    pad_token_id: int = 0


class Bert(nnx.Module):
    def __init__(self, config: BertConfig, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        self.config, self.dtype, width = config, dtype, config.hidden_size
        self.tokens = TokenTable(config.vocab_size, width, dtype=dtype, rngs=rngs)
        self.positions = nnx.Param(normal(rngs.params(), (config.max_position_embeddings, width)))
        self.segments = nnx.Param(normal(rngs.params(), (config.type_vocab_size, width)))
        self.input_norm = layer_norm(width, config.layer_norm_eps, dtype=dtype, rngs=rngs)
        shape = LayerShape(
            width,
            config.num_attention_heads,
            config.intermediate_size,
            config.hidden_act,
            config.layer_norm_eps,
        )
        self.layers = nnx.List(Layer(shape, dtype=dtype, rngs=rngs) for _ in range(config.num_hidden_layers))
        self.pooler = Linear(width, width, dtype=dtype, rngs=rngs)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *, dtype: DTypeLike = jnp.float32) -> Self:
        """Loads safetensors by hub name or from a folder."""
        config = BertConfig.from_pretrained(name)
        return pretrained.load(lambda: cls(config, dtype=dtype, rngs=nnx.Rngs(0)), name, weight_names.bert)

    def packing(self, ids: Array, capacity: int | None = None) -> Packing:
        pretrained.check_length(ids, self.config.max_position_embeddings)
        return Packing.of(ids != self.config.pad_token_id, capacity)

    def encode(self, ids: Array, segments: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        x, last = self._below_last_layer(ids, segments, packing, dropout), self.layers[-1]
        return last(x, packing, last.remember(x, packing), dropout=dropout)

    def pool(self, ids: Array, segments: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        """[rows, width]. Only [CLS] is read, so only it goes through the last layer."""
        x, last = self._below_last_layer(ids, segments, packing, dropout), self.layers[-1]
        first = Packing(packing.mask[:, :1])
        hidden = last(packing.unpack(x)[:, 0], first, last.remember(x, packing), dropout=dropout)
        return jnp.tanh(self.pooler(hidden))

    def hidden_states(self, ids: ArrayLike, segments: ArrayLike = 0) -> Array:
        """[batch, length, width]. Pad ids are masked."""
        ids = jnp.asarray(ids)
        packing = self.packing(ids)
        return packing.unpack(self.encode(ids, jnp.broadcast_to(jnp.asarray(segments), ids.shape), packing))

    def _below_last_layer(self, ids: Array, segments: Array, packing: Packing, dropout: Dropout) -> Array:
        x = self.tokens.embed(packing.pack(ids)) + self.positions[packing.positions()]
        x = dropout(self.input_norm(x + self.segments[packing.pack(segments)]))
        for layer in self.layers[:-1]:
            x = layer(x, packing, layer.remember(x, packing), dropout=dropout)
        return x
