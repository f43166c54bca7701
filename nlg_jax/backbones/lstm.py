"""One LSTM layer. Gates are in PyTorch's order: input, forget, candidate, output."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.matmul import matmul


class LstmState(NamedTuple):
    hidden: Array  # [rows, width]
    cell: Array


class Lstm(nnx.Module):
    """Callers apply `drive` themselves, to packed tokens, and may add other terms to its result."""

    def __init__(self, inputs: int, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.width = width
        self.drive = Linear(inputs, 4 * width, dtype=dtype, rngs=rngs)
        self.drive.bias = nnx.Param(jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), width))  # remember at first
        self.recurrent = Linear(width, 4 * width, use_bias=False, dtype=dtype, rngs=rngs)

    def start(self, rows: int) -> LstmState:
        return _zero_state(rows, self.width)

    def step(self, state: LstmState, drive: Array) -> LstmState:
        return _gate(state.cell, drive.astype(jnp.float32) + self.recurrent(state.hidden))

    def __call__(self, drives: Array, restarts: Array) -> Array:
        """[length, rows, 4 * width] -> [length, rows, width]. The state is zero before each of `restarts`."""
        kernel = self.recurrent.kernel[...].T if self.recurrent.transposed else self.recurrent.kernel[...]
        return _run(self.recurrent.dtype, kernel, drives.astype(jnp.float32), restarts[..., None])


def _zero_state(rows: int, width: int) -> LstmState:
    return LstmState(jnp.zeros((rows, width)), jnp.zeros((rows, width)))


def _gate(cell: Array, gates: Array) -> LstmState:
    enter, forget, candidate, leave = jnp.split(gates, 4, axis=-1)
    cell = nnx.sigmoid(forget) * cell + nnx.sigmoid(enter) * jnp.tanh(candidate)
    return LstmState(nnx.sigmoid(leave) * jnp.tanh(cell), cell)


def _cleared(state: LstmState, restart: Array) -> LstmState:
    return jax.tree.map(lambda x: jnp.where(restart, 0, x), state)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _run(dtype: DTypeLike, kernel: Array, drives: Array, restarts: Array) -> Array:
    """By default each step would add to the kernel's gradient. One product at the end is much faster."""
    return _forward(dtype, kernel, drives, restarts)[0]


def _forward(dtype: DTypeLike, kernel: Array, drives: Array, restarts: Array) -> tuple[Array, tuple]:
    def step(state: LstmState, inputs: tuple[Array, Array]) -> tuple[LstmState, tuple]:
        drive, restart = inputs
        before = _cleared(state, restart)
        gates = drive + matmul(before.hidden, kernel, dtype)
        after = _gate(before.cell, gates)
        return after, (after.hidden, before, gates)

    hidden, before, gates = jax.lax.scan(step, _zero_state(drives.shape[1], len(kernel)), (drives, restarts))[
        1
    ]
    return hidden, (kernel, before, gates, restarts)


def _backward(dtype: DTypeLike, saved: tuple, d_hidden: Array) -> tuple[Array, Array, None]:
    kernel, before, gates, restarts = saved

    def step(d_after: LstmState, inputs: tuple[Array, ...]) -> tuple[LstmState, Array]:
        cell, gates, restart, d_output = inputs
        d_cell, d_gates = jax.vjp(_gate, cell, gates)[1](LstmState(d_after.hidden + d_output, d_after.cell))
        return _cleared(LstmState(matmul(d_gates, kernel, dtype, transposed=True), d_cell), restart), d_gates

    steps = before.cell, gates, restarts, d_hidden
    d_gates = jax.lax.scan(step, _zero_state(*d_hidden.shape[1:]), steps, reverse=True)[1]
    (d_kernel,) = jax.vjp(lambda kernel: matmul(before.hidden, kernel, dtype), kernel)[1](d_gates)
    return d_kernel, d_gates, None


_run.defvjp(_forward, _backward)


class BiLstm(nnx.Module):
    """Reads both ways. Each direction gives half of the `width`."""

    def __init__(self, inputs: int, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.forward = Lstm(inputs, width // 2, dtype=dtype, rngs=rngs)
        self.backward = Lstm(inputs, width - width // 2, dtype=dtype, rngs=rngs)

    def __call__(self, x: Array, opens: Array) -> Array:
        """[rows, length, inputs] -> [rows, length, width]. A stretch that `opens` marks is read by itself."""
        x, opens = x.swapaxes(0, 1), opens.T
        closes = jnp.roll(opens, -1, axis=0)
        ahead = self.forward(self.forward.drive(x), opens)
        back = self.backward(self.backward.drive(x[::-1]), closes[::-1])[::-1]
        return jnp.concatenate([ahead, back], axis=-1).swapaxes(0, 1)
