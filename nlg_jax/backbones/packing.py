"""Moves values between padded rows, which attention needs, and packed tokens, which other layers use."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
from jax import Array


@dataclasses.dataclass(frozen=True)
class Packing:
    mask: Array  # True in the cells that hold a real token
    cell_of_token: Array | None = None
    token_of_cell: Array | None = None

    @classmethod
    def of(cls, mask: Array, capacity: int | None = None) -> Self:
        """`capacity` must be at least `mask.sum()`. Without it, padding stays where it is."""
        if capacity is None:
            return cls(mask)
        real = mask.ravel()
        (cell_of_token,) = jnp.nonzero(real, size=capacity, fill_value=real.size)
        return cls(mask, cell_of_token, jnp.where(real, jnp.cumsum(real) - 1, capacity))

    def pack(self, rows: Array) -> Array:
        """[*mask.shape, ...] -> [tokens, ...]. Spare capacity holds zeros."""
        cells = rows.reshape(self.mask.size, *rows.shape[self.mask.ndim :])
        if self.cell_of_token is None:
            return cells
        return _move(cells, self.cell_of_token, self.token_of_cell)

    def positions(self) -> Array:
        """[tokens]: each token's place in its row."""
        return self.pack(jnp.broadcast_to(jnp.arange(self.mask.shape[-1]), self.mask.shape))

    def unpack(self, tokens: Array) -> Array:
        """[tokens, ...] -> [*mask.shape, ...]."""
        if self.token_of_cell is not None:
            tokens = _move(tokens, self.token_of_cell, self.cell_of_token)
        return tokens.reshape(*self.mask.shape, *tokens.shape[1:])


def _take(values: Array, index: Array) -> Array:
    return jnp.take(values, index, axis=0, mode="fill", fill_value=0)


@jax.custom_vjp
def _move(values: Array, index: Array, inverse: Array | None) -> Array:
    """A one-to-one gather. Its gradient is the inverse gather, much faster than the default scatter-add."""
    return _take(values, index)


_move.defvjp(
    lambda values, index, inverse: (_take(values, index), inverse),
    lambda inverse, gradient: (_take(gradient, inverse), None, None),
)
