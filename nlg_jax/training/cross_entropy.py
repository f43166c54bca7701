"""Cross-entropy over a large vocabulary, without ever holding all the logits."""

import jax
import jax.numpy as jnp
from jax import Array

from nlg_jax.backbones.layers import TokenTable, project

CHUNK_TOKENS = 768


def summed_cross_entropy(table: TokenTable, hidden: Array, labels: Array, weights: Array) -> Array:
    """The weighted sum of -log p(label) over [tokens], with logits from `table`."""
    chunks = -(-len(hidden) // CHUNK_TOKENS)

    def in_chunks(x: Array) -> Array:
        x = jnp.pad(x, [(0, -len(x) % chunks)] + [(0, 0)] * (x.ndim - 1))
        return x.reshape(chunks, -1, *x.shape[1:])

    return _total(*table.output_weights(), in_chunks(hidden), in_chunks(labels), in_chunks(weights))


def _chunk_total(matrix: Array, bias: Array, hidden: Array, labels: Array, weights: Array) -> Array:
    logits = project(hidden, matrix, bias)
    is_label = labels[:, None] == jnp.arange(logits.shape[1])  # fuses, unlike a gather's gradient
    return jnp.sum(weights * (jax.nn.logsumexp(logits, axis=1) - jnp.sum(logits, axis=1, where=is_label)))


@jax.custom_vjp
def _total(matrix: Array, bias: Array, hidden: Array, labels: Array, weights: Array) -> Array:
    return jax.lax.map(lambda chunk: _chunk_total(matrix, bias, *chunk), (hidden, labels, weights)).sum()


def _total_and_gradients(matrix: Array, bias: Array, *chunks: Array) -> tuple[Array, tuple[Array, ...]]:
    """Takes each chunk's gradients while its logits exist, so those are neither kept nor recomputed."""

    def add_chunk(sums: tuple[Array, ...], chunk: tuple[Array, ...]) -> tuple[tuple[Array, ...], Array]:
        total, (d_matrix, d_bias, d_hidden) = jax.value_and_grad(_chunk_total, (0, 1, 2))(
            matrix, bias, *chunk
        )
        return jax.tree.map(jnp.add, sums, (total, d_matrix, d_bias)), d_hidden

    zeros: tuple[Array, ...] = (jnp.zeros(()), jnp.zeros(matrix.shape), jnp.zeros(bias.shape))
    (total, d_matrix, d_bias), d_hidden = jax.lax.scan(add_chunk, zeros, chunks)
    return total, (d_matrix.astype(matrix.dtype), d_bias, d_hidden)


def _scale_gradients(gradients: tuple[Array, ...], scale: Array) -> tuple[Array | None, ...]:
    return *((scale * gradient).astype(gradient.dtype) for gradient in gradients), None, None


_total.defvjp(_total_and_gradients, _scale_gradients)
