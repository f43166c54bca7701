"""Token-wise layers. Weights train in float32; `dtype` is the precision of the arithmetic."""

from typing import TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.matmul import activation_dtype, matmul, on_cpu

Model = TypeVar("Model", bound=nnx.Module)

MASKED = -1e9  # finite, so that a wholly masked softmax gives no NaN
VOCABULARY_MULTIPLE = 128  # lets an embedding table divide over any usual mesh

normal = nnx.initializers.normal(0.02)
# BART-base's 0.02 at its width of 768, and the same gain at any other, so that narrow models learn too.
scaled_normal = nnx.initializers.variance_scaling(0.02**2 * 768, "fan_in", "normal")


class Linear(nnx.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        use_bias: bool = True,
        kernel_init: nnx.Initializer = scaled_normal,
        dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
    ) -> None:
        self.dtype, self.transposed = dtype, False
        self.kernel = nnx.Param(kernel_init(rngs.params(), (inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs)) if use_bias else None

    def __call__(self, x: Array) -> Array:
        y = matmul(x, self.kernel[...], self.dtype, self.transposed)
        return (y if self.bias is None else y + self.bias[...]).astype(activation_dtype(self.dtype))


def layer_norm(width: int, epsilon: float = 1e-5, *, dtype: DTypeLike, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(width, epsilon=epsilon, dtype=activation_dtype(dtype), rngs=rngs)


def gelu(x: Array) -> Array:
    """The exact GELU, through erf, which XLA computes faster than the erfc in `jax.nn.gelu`."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def padded_size(vocab_size: int) -> int:
    return vocab_size + -vocab_size % VOCABULARY_MULTIPLE


class TokenTable(nnx.Module):
    """One vector and one bias for each token: an embedding, an output layer, or both."""

    def __init__(self, vocab_size: int, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.vocab_size, self.dtype = vocab_size, dtype
        rows = padded_size(vocab_size)
        self.embedding = nnx.Param(normal(rngs.params(), (rows, width)))
        self.bias = nnx.Param(jnp.zeros(rows))

    def embed(self, ids: Array) -> Array:
        # An id past the vocabulary becomes NaN, where plain indexing would clamp it in silence.
        return jnp.where((ids < self.vocab_size)[..., None], self.embedding[ids].astype(jnp.float32), jnp.nan)

    def output_weights(self) -> tuple[Array, Array]:
        """The matrix [rows, width], and a bias that rules out the rows that only pad it."""
        is_token = jnp.arange(self.bias.shape[0]) < self.vocab_size
        return self.embedding[...], jnp.where(is_token, self.bias[...], MASKED)

    def logits(self, hidden: Array) -> Array:
        """[tokens, width] -> [tokens, rows], in float32."""
        return project(hidden, *self.output_weights(), self.dtype)


def project(hidden: Array, matrix: Array, bias: Array, dtype: DTypeLike) -> Array:
    return matmul(hidden, matrix, dtype, transposed=True) + bias


def for_inference(model: Model) -> Model:
    """Changes `model` itself, for good: its matrices take the precision of its arithmetic.

    A CPU reads a kernel faster for a few rows when it is [out, in].
    """
    for _, module in nnx.iter_graph(model):
        if isinstance(module, Linear):
            turn = on_cpu() and not module.transposed
            module.kernel.set_value(_recast(module.kernel.get_value(), module.dtype, turn))
            module.transposed |= turn
        elif isinstance(module, TokenTable):
            module.embedding.set_value(module.embedding.get_value().astype(module.dtype))
    return model


def _recast(kernel: Array, dtype: DTypeLike, turn: bool) -> Array:
    return (kernel.T if turn else kernel).astype(dtype)
