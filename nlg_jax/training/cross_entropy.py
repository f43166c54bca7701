"""Cross-entropy over a large vocabulary, without ever holding all the logits."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.layers import TokenTable, project

CHUNK_TOKENS = 768


def token_cross_entropy(table: TokenTable, hidden: Array, labels: Array) -> Array:
    """-log p(label) for each of [tokens], with logits from `table`. For scoring."""
    each = functools.partial(_surprise, table.dtype, *table.output_weights())
    return jax.lax.map(lambda chunk: each(*chunk), _in_chunks(hidden, labels)).ravel()[: len(labels)]


def summed_cross_entropy(table: TokenTable, hidden: Array, labels: Array, weights: Array) -> Array:
    """The weighted sum of -log p(label) over [tokens]. For training."""
    return _total(table.dtype, *table.output_weights(), *_in_chunks(hidden, labels, weights))


def _in_chunks(*arrays: Array) -> tuple[Array, ...]:
    chunks = -(-len(arrays[0]) // CHUNK_TOKENS)
    padded = (jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1)) for x in arrays)
    return tuple(x.reshape(chunks, -1, *x.shape[1:]) for x in padded)


def _surprise(dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array) -> Array:
    logits = project(hidden, matrix, bias, dtype)
    is_label = labels[:, None] == jnp.arange(logits.shape[1])  # fuses, unlike a gather's gradient
    return jax.nn.logsumexp(logits, axis=1) - jnp.sum(logits, axis=1, where=is_label)


def _chunk_total(
    dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array, weights: Array
) -> Array:
    return jnp.sum(weights * _surprise(dtype, matrix, bias, hidden, labels))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _total(dtype: DTypeLike, matrix: Array, bias: Array, *chunks: Array) -> Array:
    return jax.lax.map(lambda chunk: _chunk_total(dtype, matrix, bias, *chunk), chunks).sum()


def _total_and_gradients(
    dtype: DTypeLike, matrix: Array, bias: Array, *chunks: Array
) -> tuple[Array, tuple[Array, ...]]:
    """Takes each chunk's gradients while its logits exist, so those are neither kept nor recomputed."""
    with_gradients = jax.value_and_grad(functools.partial(_chunk_total, dtype), (0, 1, 2))

    def add_chunk(sums: tuple[Array, ...], chunk: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        total, (d_matrix, d_bias, d_hidden) = with_gradients(matrix, bias, *chunk)
        return jax.tree.map(jnp.add, sums, (total, d_matrix, d_bias)), d_hidden

    zeros: tuple[Array, ...] = (jnp.zeros(()), jnp.zeros(matrix.shape), jnp.zeros(bias.shape))
    (total, d_matrix, d_bias), d_hidden = jax.lax.scan(add_chunk, zeros, chunks)
    return total, (d_matrix, d_bias, d_hidden)


def _scale_gradients(_: DTypeLike, gradients: tuple[Array, ...], scale: Array) -> tuple[Array | None, ...]:
    return *((scale * gradient).astype(gradient.dtype) for gradient in gradients), None, None


_total.defvjp(_total_and_gradients, _scale_gradients)
