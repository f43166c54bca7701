"""The one attention block. It serves self-attention, cross-attention and cached decoding."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.layers import MASKED, Linear
from nlg_jax.backbones.matmul import activation_dtype, on_cpu
from nlg_jax.backbones.packing import Packing

SHORT_ROW_SCORES = 64 * 64  # up to this many for each head, a whole batch's scores fit the CPU's cache


class Memory(NamedTuple):
    """What queries attend to. Projected once, it serves any number of them."""

    keys: Array  # [rows, heads, length, head_width]
    values: Array  # [rows, heads, length, head_width]
    mask: Array  # [rows, length]

    def write(self, new: "Memory", position: Array) -> "Memory":
        """Stores one token for each row, at that row's own position."""
        row = jnp.arange(position.size)
        return Memory(
            self.keys.at[row, :, position].set(new.keys[:, :, 0]),
            self.values.at[row, :, position].set(new.values[:, :, 0]),
            self.mask.at[row, position].set(True),
        )


class Attention(nnx.Module):
    def __init__(self, width: int, heads: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.heads, self.head_width, self.dtype = heads, width // heads, activation_dtype(dtype)
        self.query = Linear(width, width, dtype=dtype, rngs=rngs)
        self.key = Linear(width, width, dtype=dtype, rngs=rngs)
        self.value = Linear(width, width, dtype=dtype, rngs=rngs)
        self.output = Linear(width, width, dtype=dtype, rngs=rngs)

    def remember(self, x: Array, packing: Packing) -> Memory:
        rows = packing.mask.shape[0]
        keys, values = (self._split(packing.unpack(layer(x)), rows) for layer in (self.key, self.value))
        return Memory(keys, values, packing.mask)

    def empty_memory(self, rows: int, length: int) -> Memory:
        zeros = jnp.zeros((rows, self.heads, length, self.head_width), self.dtype)
        return Memory(zeros, zeros, jnp.zeros((rows, length), bool))

    def __call__(self, x: Array, packing: Packing, memory: Memory, causal: bool = False) -> Array:
        """[tokens, width] -> [tokens, width].

        With n times as many rows of queries as of memory, each n neighbouring rows share one memory.
        """
        queries = self._split(packing.unpack(self.query(x) * self.head_width**-0.5), len(memory.mask))
        attend = functools.partial(_attend, causal=causal)
        if on_cpu() and queries.shape[2] * memory.mask.shape[1] > SHORT_ROW_SCORES:
            # A row's scores fit the CPU's cache, so recomputing them beats storing a whole batch's.
            mixed = jax.lax.map(
                lambda row: jax.checkpoint(attend, prevent_cse=False)(*row), (queries, memory)
            )
        else:
            mixed = jax.vmap(attend)(queries, memory)
        return self.output(packing.pack(mixed.swapaxes(1, 2).reshape(*packing.mask.shape, -1)))

    def _split(self, x: Array, rows: int) -> Array:
        return x.reshape(rows, -1, self.heads, self.head_width).swapaxes(1, 2)


def _attend(queries: Array, memory: Memory, causal: bool) -> Array:
    """One row: [heads, length, head_width], in and out."""
    scores = jnp.einsum("hqd,hkd->hqk", queries, memory.keys, preferred_element_type=jnp.float32)
    visible = memory.mask & jnp.tri(scores.shape[-1], dtype=bool) if causal else memory.mask
    weights = jax.nn.softmax(jnp.where(visible, scores, MASKED)).astype(queries.dtype)
    return jnp.einsum("hqk,hkd->hqd", weights, memory.values)
