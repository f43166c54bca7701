"""Matrix products in the precision that a config asks for, in the form that each platform runs fastest."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike

# On CPU:
MIN_ROWS_TO_CAST = 16  # with fewer, casting float32 weights costs more than bfloat16 saves
MIN_BFLOAT16_ROWS = 8  # with fewer, XLA takes a kernel that is many times slower
MAX_DECODING_ROWS = 64  # up to this many, rearranging the rows is cheaper than rearranging the weights


def on_cpu() -> bool:
    """Whether the program being traced is for a CPU. An abstract mesh may name another chip."""
    target = jax.sharding.get_abstract_mesh().abstract_device
    return (target.device_kind if target else jax.default_backend()) == "cpu"


def compute_dtype(name: str) -> DTypeLike:
    """`auto` is bfloat16 on accelerators, and float32 on CPU."""
    if name == "auto":
        name = "float32" if on_cpu() else "bfloat16"
    return jnp.dtype(name)


def activation_dtype(dtype: DTypeLike) -> DTypeLike:
    """A CPU has bfloat16 instructions for matrix products only."""
    return jnp.float32 if on_cpu() else dtype


def matmul(x: Array, weights: Array, dtype: DTypeLike, transposed: bool = False) -> Array:
    """[..., in] times [in, out], or [out, in] if `transposed`. Operands in `dtype`, the result in float32."""
    rows = x.reshape(-1, x.shape[-1])
    if not on_cpu():
        product = _dot(rows.astype(dtype), weights.astype(dtype), transposed)
    elif weights.dtype == jnp.bfloat16:
        padded = jnp.pad(rows, ((0, max(MIN_BFLOAT16_ROWS - len(rows), 0)), (0, 0)))
        product = _dot(padded.astype(dtype), weights, transposed)[: len(rows)]
    elif dtype == jnp.bfloat16 and len(rows) >= MIN_ROWS_TO_CAST:
        product = _bfloat16_dot(rows.astype(jnp.float32), weights, transposed)
    elif transposed and len(rows) == 1:
        product = weights @ jax.lax.optimization_barrier(rows[0])
    elif transposed and len(rows) <= MAX_DECODING_ROWS:
        product = _row_major(_dot(weights, _row_major(rows.T), transposed=False)).T
    else:
        product = _dot(rows, weights, transposed)
    return product.reshape(*x.shape[:-1], -1)


def sum_of_outer_products(left: Array, right: Array, dtype: DTypeLike) -> Array:
    """[tokens, a] and [tokens, b] -> [a, b], in float32. `left` is the one that gets transposed."""
    left = left.astype(dtype).T
    return _dot(_row_major(left) if on_cpu() else left, right.astype(dtype), transposed=False)


def _row_major(x: Array) -> Array:
    return with_layout_constraint(x, Layout(major_to_minor=(0, 1)))


def _dot(x: Array, weights: Array, transposed: bool) -> Array:
    return jnp.einsum(
        "ti,oi->to" if transposed else "ti,io->to", x, weights, preferred_element_type="float32"
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _bfloat16_dot(x: Array, weights: Array, transposed: bool) -> Array:
    """XLA's fast CPU kernel wants both operands in bfloat16 and the left one row-major.

    The default gradients meet neither condition.
    """
    return _forward(x, weights, transposed)[0]


def _forward(x: Array, weights: Array, transposed: bool) -> tuple[Array, tuple[Array, Array]]:
    x, weights = x.astype(jnp.bfloat16), weights.astype(jnp.bfloat16)
    return _dot(x, weights, transposed), (x, weights)


def _backward(transposed: bool, operands: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    (x, weights), gradient = operands, gradient.astype(jnp.bfloat16)
    left, right = (gradient, x) if transposed else (x, gradient)
    return _dot(gradient, weights, not transposed), sum_of_outer_products(left, right, jnp.bfloat16)


_bfloat16_dot.defvjp(_forward, _backward)
