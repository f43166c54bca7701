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
        # An index for each head too: with a single index, XLA would copy the cache.
        place = row[:, None], jnp.arange(self.keys.shape[1]), position[:, None]
        return Memory(
            self.keys.at[place].set(new.keys[:, :, 0]),
            self.values.at[place].set(new.values[:, :, 0]),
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
        if on_cpu() and queries.shape[2] * memory.mask.shape[1] > SHORT_ROW_SCORES:
            mixed = jax.lax.map(lambda row: _attend_and_forget(causal, *row), (queries, memory))
        else:
            mixed = jax.vmap(functools.partial(_attend, causal))(queries, memory)[0]
        return self.output(packing.pack(mixed.swapaxes(1, 2).reshape(*packing.mask.shape, -1)))

    def _split(self, x: Array, rows: int) -> Array:
        return x.reshape(rows, -1, self.heads, self.head_width).swapaxes(1, 2)


def _scores(causal: bool, queries: Array, memory: Memory) -> Array:
    scores = jnp.einsum("hqd,hkd->hqk", queries, memory.keys, preferred_element_type=jnp.float32)
    visible = memory.mask & jnp.tri(scores.shape[-1], dtype=bool) if causal else memory.mask
    return jnp.where(visible, scores, MASKED)


def _attend(causal: bool, queries: Array, memory: Memory) -> tuple[Array, tuple]:
    """One row: [heads, length, head_width], in and out. Also gives what `_attend_backward` needs."""
    scores = _scores(causal, queries, memory)
    highest = jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True))
    weights = jnp.exp(scores - highest)
    total = weights.sum(axis=-1, keepdims=True)
    mixed = jnp.einsum("hqk,hkd->hqd", weights.astype(queries.dtype), memory.values) / total
    return mixed.astype(queries.dtype), (queries, memory, highest, total, mixed)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend_and_forget(causal: bool, queries: Array, memory: Memory) -> Array:
    """A row's scores fit the CPU's cache, so computing them again beats storing a whole batch's."""
    return _attend(causal, queries, memory)[0]


def _attend_backward(causal: bool, saved: tuple, d_mixed: Array) -> tuple[Array, Memory]:
    queries, memory, highest, total, mixed = saved
    weights, d_mixed = jnp.exp(_scores(causal, queries, memory) - highest), d_mixed / total
    sees_any = highest > MASKED  # otherwise the scores are constants
    d_weights = jnp.einsum("hqd,hkd->hqk", sees_any * d_mixed, memory.values)
    d_scores = weights * (d_weights - jnp.sum(sees_any * d_mixed * mixed, axis=-1, keepdims=True))
    d_keys, d_values = (
        jnp.einsum("hqk,hqd->hkd", *pair) for pair in ((d_scores, queries), (weights, d_mixed))
    )
    return jnp.einsum("hqk,hkd->hqd", d_scores, memory.keys), Memory(d_keys, d_values, None)  # type: ignore[arg-type]


_attend_and_forget.defvjp(_attend, _attend_backward)
