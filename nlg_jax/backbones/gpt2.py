"""GPT-2 (Radford et al., 2019). Hidden states are packed, [tokens, width]; ids are padded, [rows, length]."""

import dataclasses
import os
from collections.abc import Sequence
from typing import ClassVar, Self

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from nlg_jax.backbones import pretrained, weight_names
from nlg_jax.backbones.attention import Memory
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import TokenTable, layer_norm, normal
from nlg_jax.backbones.packing import Packing
from nlg_jax.backbones.transformer import Layer, LayerShape, step


@dataclasses.dataclass(frozen=True)
class Gpt2Config(pretrained.Config):
    """The defaults are the smallest GPT-2's."""

    model_type: ClassVar[str] = "gpt2"
    vocab_size: int = 50257
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    n_inner: int | None = None
    n_positions: int = 1024
    activation_function: str = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    bos_token_id: int = 50256


class Gpt2(nnx.Module):
    def __init__(self, config: Gpt2Config, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        self.config, width, epsilon = config, config.n_embd, config.layer_norm_epsilon
        self.tokens = TokenTable(config.vocab_size, width, dtype=dtype, rngs=rngs)
        self.positions = nnx.Param(normal(rngs.params(), (config.n_positions, width)))
        inner = config.n_inner or 4 * width
        shape = LayerShape(width, config.n_head, inner, config.activation_function, epsilon, norm_first=True)
        self.layers = nnx.List(Layer(shape, dtype=dtype, rngs=rngs) for _ in range(config.n_layer))
        self.output_norm = layer_norm(width, epsilon, dtype=dtype, rngs=rngs)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], *, dtype: DTypeLike = jnp.float32) -> Self:
        """Loads safetensors by hub name or from a folder."""
        config = Gpt2Config.from_pretrained(name)
        return pretrained.load(lambda: cls(config, dtype=dtype, rngs=nnx.Rngs(0)), name, weight_names.gpt2)

    def decode(
        self, ids: Array, packing: Packing, added: Array | float = 0.0, dropout: Dropout = NO_DROPOUT
    ) -> Array:
        """GPT-2 has no pad id, so the caller says which cells are real. `added` joins the embeddings."""
        pretrained.check_length(ids, self.config.n_positions)
        x = dropout(self.tokens.embed(packing.pack(ids)) + self.positions[packing.positions()] + added)
        for layer in self.layers:
            x = layer(x, packing, layer.remember(x, packing), causal=True, dropout=dropout)
        return self.output_norm(x)

    def decode_step(
        self, token: Array, position: Array, cache: Sequence[Memory], added: Array | float = 0.0
    ) -> tuple[Array, list[Memory]]:
        """`decode` for one more token in each row."""
        x, new_cache = step(
            self.layers, self.tokens.embed(token) + self.positions[position] + added, position, cache
        )
        return self.output_norm(x), new_cache

    def logits(self, ids: ArrayLike) -> Array:
        """[batch, length, vocabulary]. Pad on the right, with any id."""
        ids = jnp.asarray(ids)
        packing = Packing(jnp.ones(ids.shape, bool))
        return packing.unpack(self.tokens.logits(self.decode(ids, packing))[:, : self.config.vocab_size])
