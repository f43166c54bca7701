"""Cross-entropy over a large vocabulary, without ever holding all the logits."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.layers import TokenTable, project
from nlg_jax.backbones.matmul import matmul, sum_of_outer_products

CHUNK_TOKENS = 768


def token_cross_entropy(table: TokenTable, hidden: Array, labels: Array) -> Array:
    """-log p(label) for each of [tokens], with logits from `table`. For scoring."""
    return _surprises(table.dtype, *table.output_weights(), hidden, labels)


def summed_cross_entropy(table: TokenTable, hidden: Array, labels: Array, weights: Array) -> Array:
    """The weighted sum of -log p(label) over [tokens]. For training."""
    return _total(table.dtype, *table.output_weights(), hidden, labels, weights)


def _in_chunks(*arrays: Array) -> tuple[Array, ...]:
    chunks = -(-len(arrays[0]) // CHUNK_TOKENS)
    padded = (jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1)) for x in arrays)
    return tuple(x.reshape(chunks, -1, *x.shape[1:]) for x in padded)


def _surprise(
    dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array
) -> tuple[Array, Array, Array]:
    """Also gives the softmax's numerators and its denominator."""
    logits = project(hidden, matrix, bias, dtype)
    highest = logits.max(axis=1, keepdims=True)
    odds = jnp.exp(logits - highest)
    total = odds.sum(axis=1, keepdims=True)
    surprise = jnp.log(total) + highest - jnp.take_along_axis(logits, labels[:, None], axis=1)
    return surprise[:, 0], odds, total


def _surprises(dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array) -> Array:
    each = functools.partial(_surprise, dtype, matrix.astype(dtype), bias)
    return jax.lax.map(lambda chunk: each(*chunk)[0], _in_chunks(hidden, labels)).ravel()[: len(labels)]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _total(
    dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array, weights: Array
) -> Array:
    return jnp.sum(weights * _surprises(dtype, matrix, bias, hidden, labels))


def _total_and_gradients(
    dtype: DTypeLike, matrix: Array, bias: Array, hidden: Array, labels: Array, weights: Array
) -> tuple[Array, tuple[Array, ...]]:
    """Takes each chunk's gradients while its logits exist, so those are neither kept nor recomputed.

    Each token's factor is applied to the small operand of each product, which saves passes over the logits.
    """
    cast, weights = matrix.astype(dtype), weights[:, None]

    def add_chunk(d_outputs: Array, chunk: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        hidden, labels, weights = chunk
        surprise, odds, total = _surprise(dtype, cast, bias, hidden, labels)
        # Before any rounding, or a confident token's gradient would be noise.
        errors = odds.at[jnp.arange(len(labels)), labels].subtract(total[:, 0])
        with_bias = jnp.pad(hidden, ((0, 0), (0, 1)), constant_values=1)
        d_outputs += sum_of_outer_products(with_bias * (weights / total), errors, dtype)
        return d_outputs, (surprise, matmul(errors, cast, dtype) * (weights / total))

    zeros = jnp.zeros((matrix.shape[1] + 1, len(matrix)))
    d_outputs, by_chunk = jax.lax.scan(add_chunk, zeros, _in_chunks(hidden, labels, weights))
    surprise, d_hidden = (x.reshape(-1, *x.shape[2:])[: len(labels)] for x in by_chunk)
    return jnp.sum(weights[:, 0] * surprise), (d_outputs[:-1].T, d_outputs[-1], d_hidden.astype(hidden.dtype))


def _scale_gradients(_: DTypeLike, gradients: tuple[Array, ...], scale: Array) -> tuple[Array | None, ...]:
    return *((scale * gradient).astype(gradient.dtype) for gradient in gradients), None, None


_total.defvjp(_total_and_gradients, _scale_gradients)
