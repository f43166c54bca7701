"""Beam search, over the same decoders and caches as the sampler."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from nlg_jax.decoding.sampler import Decoder


class Search(NamedTuple):
    prompt: tuple[int, ...]
    end_token: int
    beams: int
    max_tokens: int


class _Beams(NamedTuple):
    state: Any  # of [rows * beams]
    tokens: Array  # [rows * beams, length]
    totals: Array  # [rows * beams]: log-probabilities
    lengths: Array
    ended: Array
    position: Array  # of the last token


def beam_search(decoder: Decoder, inputs: Any, search: Search) -> list[list[int]]:
    """Each row's tokens with the best mean log-probability, without the prompt and the end token."""
    rows = [[*row[len(search.prompt) :], search.end_token] for row in _best(decoder, inputs, search).tolist()]
    return [row[: row.index(search.end_token)] for row in rows]


@functools.partial(jax.jit, static_argnames="search")
def _best(decoder: Decoder, inputs: Any, search: Search) -> Array:
    prompt, width, length = jnp.array(search.prompt), search.beams, len(search.prompt) + search.max_tokens
    state = jax.tree.map(lambda x: x.repeat(width, axis=0), decoder.start(inputs, length))
    size = len(jax.tree.leaves(state)[0])
    state = jax.lax.scan(
        lambda s, token: (decoder.step(s, jnp.full(size, token))[1], None), state, prompt[:-1]
    )[0]

    def step(beams: _Beams) -> _Beams:
        logits, state = decoder.step(beams.state, beams.tokens[:, beams.position])
        only_end = jnp.where(jnp.arange(logits.shape[1]) == search.end_token, 0, -jnp.inf)
        best, tokens = jax.lax.top_k(
            jnp.where(beams.ended[:, None], only_end, jax.nn.log_softmax(logits)), width
        )
        totals, lengths = beams.totals[:, None] + best, beams.lengths + ~beams.ended
        kept = jax.lax.top_k((totals / lengths[:, None]).reshape(-1, width**2), width)[1]
        kept = (kept + width**2 * jnp.arange(len(kept))[:, None]).ravel()
        parent, token = kept // width, tokens.ravel()[kept]
        # What a step leaves alone, such as the source's keys, is the same in all of a row's beams.
        state = jax.tree.map(lambda new, old: new if new is old else new[parent], state, beams.state)
        written = beams.tokens[parent].at[:, beams.position + 1].set(token)
        ended = token == search.end_token
        return _Beams(state, written, totals.ravel()[kept], lengths[parent], ended, beams.position + 1)

    def goes_on(beams: _Beams) -> Array:
        return jnp.any(~beams.ended & (beams.totals > -jnp.inf)) & (beams.position + 1 < length)

    first = _Beams(
        state,
        jnp.tile(jnp.pad(prompt, (0, search.max_tokens), constant_values=search.end_token), (size, 1)),
        jnp.where(jnp.arange(size) % width == 0, 0.0, -jnp.inf),  # or all beams would be one
        jnp.zeros(size, jnp.int32),
        jnp.zeros(size, bool),
        jnp.int32(len(prompt) - 1),
    )
    return jax.lax.while_loop(goes_on, step, first).tokens[::width]
