"""The one Transformer layer, which BART, BERT and GPT-2 each shape in their own way."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.attention import Attention, Memory
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, gelu, layer_norm
from nlg_jax.backbones.packing import Packing
from nlg_jax.errors import UsageError

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {"gelu": gelu, "gelu_new": nnx.gelu, "relu": nnx.relu}


class LayerShape(NamedTuple):
    width: int
    heads: int
    inner: int
    activation: str
    epsilon: float = 1e-5
    reads_source: bool = False
    norm_first: bool = False
    drops_inner: bool = False


class Layer(nnx.Module):
    def __init__(self, shape: LayerShape, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        if shape.activation not in ACTIVATIONS:
            raise UsageError(f"this model uses {shape.activation}; known: {', '.join(ACTIVATIONS)}")
        self.shape, width = nnx.static(shape), shape.width
        self.remat = False  # whether the backward pass computes the layer again, to save memory
        self.attention = Attention(width, shape.heads, dtype=dtype, rngs=rngs)
        self.attention_norm = layer_norm(width, shape.epsilon, dtype=dtype, rngs=rngs)
        if shape.reads_source:
            self.cross_attention = Attention(width, shape.heads, dtype=dtype, rngs=rngs)
            self.cross_attention_norm = layer_norm(width, shape.epsilon, dtype=dtype, rngs=rngs)
        self.expand = Linear(width, shape.inner, dtype=dtype, rngs=rngs)
        self.contract = Linear(shape.inner, width, dtype=dtype, rngs=rngs)
        self.output_norm = layer_norm(width, shape.epsilon, dtype=dtype, rngs=rngs)

    def remember(self, x: Array, packing: Packing) -> Memory:
        """The keys and values that self-attention makes of the layer's input."""
        return self.attention.remember(self.attention_norm(x) if self.shape.norm_first else x, packing)

    def __call__(
        self,
        x: Array,
        packing: Packing,
        own: Memory,
        source: Memory | None = None,
        causal: bool = False,
        dropout: Dropout = NO_DROPOUT,
    ) -> Array:
        def add(x: Array, block: Callable[[Array], Array], norm: nnx.LayerNorm) -> Array:
            return x + dropout(block(norm(x))) if self.shape.norm_first else norm(x + dropout(block(x)))

        def feed_forward(x: Array) -> Array:
            inner = ACTIVATIONS[self.shape.activation](self.expand(x))
            return self.contract(dropout(inner) if self.shape.drops_inner else inner)

        def whole(x: Array) -> Array:
            x = add(x, lambda x: self.attention(x, packing, own, causal), self.attention_norm)
            if source is not None:
                x = add(x, lambda x: self.cross_attention(x, packing, source), self.cross_attention_norm)
            return add(x, feed_forward, self.output_norm)

        return jax.checkpoint(whole)(x) if self.remat else whole(x)


def empty_cache(layers: Iterable[Layer], rows: int, length: int) -> list[Memory]:
    return [layer.attention.empty_memory(rows, length) for layer in layers]


def step(
    layers: Iterable[Layer], x: Array, position: Array, cache: Sequence[Memory], source: Sequence[Memory] = ()
) -> tuple[Array, list[Memory]]:
    """One more token in each row, each at its own position."""
    packing, new_cache = Packing(jnp.ones((len(x), 1), bool)), []
    for layer, past, memory in itertools.zip_longest(layers, cache, source):
        new_cache.append(past.write(layer.remember(x, packing), position))
        x = layer(x, packing, new_cache[-1], memory)
    return x, new_cache
