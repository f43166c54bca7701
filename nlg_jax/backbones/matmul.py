"""Matrix products in the precision that a config asks for, in the form that each platform runs fastest."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike

MIN_BFLOAT16_ROWS = 16  # on CPU, fewer rows than this are faster in float32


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
    elif dtype == jnp.bfloat16 and len(rows) >= MIN_BFLOAT16_ROWS:
        product = _bfloat16_dot(rows.astype(jnp.float32), weights.astype(jnp.float32), transposed)
    else:
        product = _dot(rows, weights, transposed)
    return product.reshape(*x.shape[:-1], -1)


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
    row_major = with_layout_constraint(left.T, Layout(major_to_minor=(0, 1)))
    return _dot(gradient, weights, not transposed), _dot(row_major, right, transposed=False)


_bfloat16_dot.defvjp(_forward, _backward)
