"""The sampling loop. A fixed number of slots decode together, and finished ones are refilled in groups."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.decoding.picking import draws_for, pick

REFILL_GROUPS = 8  # the loop pauses for new inputs once an eighth of the slots are free


class Decoder(Protocol):
    """A pytree whose state is a batch-first pytree. Rows are at different positions."""

    def start(self, inputs: Any, length: int) -> Any:
        """The state of rows that will take at most `length` steps."""

    def step(self, state: Any, token: Array) -> tuple[Array, Any]:
        """Logits [rows, vocabulary] for the token after `token` [rows], and the new state."""


@dataclasses.dataclass(frozen=True)
class Sampling:
    prompt: tuple[int, ...]  # fed before the first free choice
    end_token: int
    top_k: int
    top_p: float
    min_tokens: int
    max_tokens: int
    copies: int = 1  # rows for each input, which share its `start`

    @classmethod
    def of(cls, decode: ConfigDict, prompt: tuple[int, ...], end_token: int) -> Self:
        return cls(prompt, end_token, decode.top_k, decode.top_p, decode.min_tokens, decode.max_tokens)

    @property
    def length(self) -> int:
        return len(self.prompt) + self.max_tokens


class Slots(NamedTuple):
    state: Any
    tokens: Array  # [slots, length]
    draws: Array  # [slots, length]
    position: Array  # [slots], of the last token
    live: Array  # [slots]


class Finished(NamedTuple):
    number: int  # input * copies + copy
    slot: int  # its row in the decoder's state
    tokens: list[int]  # with the prompt, without the end token
    truncated: bool


def sample(
    decoder: Decoder,
    make_inputs: Callable[[range, int], Any],
    seeds: Sequence[int],
    sampling: Sampling,
    batch_size: int,
) -> Iterator[tuple[list[Finished], Any]]:
    """Decodes the input of each seed. Yields rows as they finish, with the state, which lasts until the next.

    `make_inputs(indices, rows)` gives the inputs at `indices`, padded to `rows`, for `decoder.start`. Later
    ones may be wider, but not narrower; the state is then padded with zeros.
    """
    copies = sampling.copies
    at_once = min(max(batch_size // copies, 1), 1 << (len(seeds) - 1).bit_length())  # few shapes
    size, group = at_once * copies, -(-at_once // REFILL_GROUPS) * copies
    owner = np.full(size, -1)  # the number of the row in each slot
    admitted, slots = 0, None
    while admitted < len(seeds) or (owner >= 0).any():
        while admitted < len(seeds) and len(free := np.flatnonzero(owner < 0)) >= group:
            indices = range(admitted, min(admitted + group // copies, len(seeds)))
            numbers = range(indices.start * copies, indices.stop * copies)
            draws = np.zeros((group // copies, copies * sampling.length), np.float32)
            draws[: len(indices)] = [draws_for(seeds[index], draws.shape[1]) for index in indices]
            inputs = make_inputs(indices, len(draws))
            fresh = _start(decoder, inputs, draws.reshape(group, -1), len(numbers), sampling)
            slots = _insert(slots and jax.tree.map(_widened, slots, fresh), fresh, free[:group], size)
            owner[free[: len(numbers)]] = numbers
            admitted = indices.stop
        slots = _run(decoder, slots, size - group if admitted < len(seeds) else 0, sampling)
        tokens, position, live = jax.device_get((slots.tokens, slots.position, slots.live))
        finished = []
        for slot in np.flatnonzero((owner >= 0) & ~live):
            row = tokens[slot, : position[slot] + 1].tolist()
            ended = row[-1] == sampling.end_token
            finished.append(Finished(int(owner[slot]), int(slot), row[:-1] if ended else row, not ended))
            owner[slot] = -1
        del tokens, position, live  # on CPU these views would block the donation of `slots`
        yield finished, slots.state


@functools.partial(jax.jit, static_argnames="sampling")
def _start(decoder: Decoder, inputs: Any, draws: Array, count: int, sampling: Sampling) -> Slots:
    rows = len(draws)
    tokens = jnp.tile(jnp.pad(jnp.array(sampling.prompt), (0, sampling.max_tokens)), (rows, 1))
    state = jax.tree.map(lambda x: x.repeat(sampling.copies, axis=0), decoder.start(inputs, sampling.length))
    return Slots(state, tokens, draws, jnp.zeros(rows, jnp.int32), jnp.arange(rows) < count)


def _widened(old: Array, new: Array) -> Array:
    more = [(0, 0), *((0, extra) for extra in np.subtract(new.shape[1:], old.shape[1:]))]
    if not np.any(more):
        return old
    wider = jnp.pad(old, more).block_until_ready()
    old.delete()  # at once, or all the caches would exist twice
    return wider


@functools.partial(jax.jit, static_argnames="size", donate_argnames="slots")
def _insert(slots: Slots | None, fresh: Slots, places: Array, size: int) -> Slots:
    if slots is None:
        slots = jax.tree.map(lambda x: jnp.zeros((size, *x.shape[1:]), x.dtype), fresh)
    return jax.tree.map(lambda old, new: old.at[places].set(new), slots, fresh)


@functools.partial(jax.jit, static_argnames="sampling", donate_argnames="slots")
def _run(decoder: Decoder, slots: Slots, until_live: int, sampling: Sampling) -> Slots:
    """Steps until at most `until_live` rows are unfinished."""
    row = jnp.arange(slots.live.size)

    def step(slots: Slots) -> Slots:
        logits, state = decoder.step(slots.state, slots.tokens[row, slots.position])
        position = slots.position + slots.live
        generated = position - len(sampling.prompt)
        is_end = jnp.arange(logits.shape[1]) == sampling.end_token
        logits = jnp.where(is_end & (generated < sampling.min_tokens)[:, None], -jnp.inf, logits)
        token = pick(logits, slots.draws[row, position], sampling.top_k, sampling.top_p)
        chosen = slots.live & (generated >= 0)
        tokens = slots.tokens.at[row, position].set(jnp.where(chosen, token, slots.tokens[row, position]))
        done = chosen & ((token == sampling.end_token) | (generated + 1 == sampling.max_tokens))
        return Slots(state, tokens, slots.draws, position, slots.live & ~done)

    return jax.lax.while_loop(lambda slots: slots.live.sum() > until_live, step, slots)
