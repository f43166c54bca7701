"""Dropout whose mask is a cheap hash. On CPU, `jax.random.bernoulli` costs more than the layer it follows."""

import jax
import jax.numpy as jnp
from jax import Array


class Dropout:
    """Draws a new mask at each call. Make one for each forward pass; without a key it does nothing."""

    def __init__(self, rate: float = 0.0, key: Array | None = None) -> None:
        self._rate, self._calls = rate, 0
        self._seed = jax.random.bits(key) if key is not None and rate else None

    def __call__(self, x: Array) -> Array:
        if self._seed is None:
            return x
        self._calls += 1  # a plain number, so that a rematerialised layer may draw too
        seed = _mix(self._seed + self._calls)
        index = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        keep = _mix(index * jnp.uint32(0x9E3779B1) ^ seed) >= jnp.uint32(self._rate * 2**32)
        return jnp.where(keep, x * (1 / (1 - self._rate)), 0)


def _mix(bits: Array) -> Array:
    """MurmurHash3's finaliser."""
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return bits ^ bits >> 16


NO_DROPOUT = Dropout()
