"""Logit rules that hold any decoder of planned texts to a record's demands, inside the sampling loop.

The tokens that begin a phrase gain more the less room is left for the phrases that are due. The model's own
odds still decide which phrase comes where, and in which letter case.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.evaluation.phrases import is_word_character
from planet_jax.demands import ANYWHERE, FREE, SHORTEST_SENTENCE, START_NODE, Demands
from planet_jax.sentences import State
from planet_jax.vocabulary import Vocabulary

CERTAIN = 1e4  # finite, so that other tokens remain if decode.min_tokens rules this one out
UNLIKELIEST = 30.0  # nats; a forced [SN] may have had no chance at all
LAST_WORDS = 8  # tokens kept for bringing a sentence to its end
CLOSING_TOKENS = 16  # from this near the limit, a full stop gains
FINAL_TOKENS = 9  # from this near, a full stop ends the text
LONGEST_ECHO = 8  # tokens; a longer repeat costs no more


class Strength(NamedTuple):
    """In nats."""

    pull: float = 4.0  # for a phrase's first token, times the share of the room that phrases need
    overdue: float = 3.0  # more, reached when its time is up
    most: float = 14.0
    follow: float = 1.0  # more, for the token after its opening stop words
    finish: float = 6.0  # more, once it has begun
    close: float = 8.0  # for a full stop, reached at the token limit


class Progress(NamedTuple):
    position: Array  # of the last token
    sentence: Array
    began: Array  # the position of its [SN]
    rule: Array  # the `State` of the sentence rule
    nodes: Array  # [edges + 1]: where in the phrases' graphs the last tokens lead
    used: Array  # [phrases]
    just_used: Array  # [phrases]: unless the next token makes its last word a longer one
    tokens: Array  # [length], and FREE after the last
    echo: Array  # [length]: how many tokens up to each earlier place are the same as the latest ones


class Guide(NamedTuple):
    """Works on one row."""

    next_state: Array  # [state, token]
    joins_word: Array  # [token]
    sn: int
    end: int
    full_stop: int
    opening: int  # the prompt's length
    min_tokens: int
    cover_strength: float
    repeat_penalty: float
    strength: Strength = Strength()

    @classmethod
    def of(cls, vocabulary: Vocabulary, next_state: Array, opening: int, decode: ConfigDict) -> Self:
        # Part of a character's bytes decodes to U+FFFD, and may belong to a letter.
        is_letter = [
            bool(word) and (word[0] == "\ufffd" or is_word_character(word[0])) for word in vocabulary.words
        ]
        joins = np.pad(is_letter & ~vocabulary.starts_word, (0, next_state.shape[1] - vocabulary.size))
        tokens = vocabulary.sn, vocabulary.eos, vocabulary.full_stop
        chosen = decode.min_tokens, decode.cover_strength, decode.repeat_penalty
        return cls(next_state, jnp.asarray(joins), *tokens, opening, *chosen)

    def start(self, demands: Demands) -> Progress:
        before, padding = jnp.int32(-1), demands.phrases.cost == 0
        nodes = jnp.zeros(len(demands.edges.token) + 1, bool)
        rule, tokens = jnp.int8(State.START), jnp.full(len(demands.forced), FREE, jnp.int32)
        return Progress(before, before, before, rule, nodes, padding, padding & False, tokens, 0 * tokens)

    def advance(self, demands: Demands, past: Progress, token: Array) -> Progress:
        edges, is_sn, position = demands.edges, token == self.sn, past.position + 1
        used = past.used | (past.just_used & ~self.joins_word[token])
        taken = _open_edges(demands, past, _due(demands, past, used)) & (edges.token == token)
        return Progress(
            position,
            past.sentence + is_sn,
            jnp.where(is_sn, position, past.began),
            self.next_state[past.rule, token],
            jnp.where(is_sn, past.nodes, jnp.zeros_like(past.nodes).at[edges.target].max(taken)),
            used,
            jnp.zeros_like(used).at[edges.phrase].max(taken & (edges.completes > 0)),
            past.tokens.at[position].set(token),
            jnp.where(past.tokens == token, jnp.pad(past.echo[:-1], (1, 0)) + 1, 0),
        )

    def steer(self, demands: Demands, now: Progress, logits: Array) -> Array:
        length, unused, phrases = len(demands.forced), ~(now.used | now.just_used), demands.phrases
        room, due = length - 1 - now.position, _due(demands, now, ~unused)
        outlined, later = demands.sentences[0] > 0, jnp.maximum(demands.sentences[0] - 1 - now.sentence, 0)
        is_last, is_placed = outlined & (later == 0), phrases.sentence != ANYWHERE
        own_room = room - phrases.cost.sum(where=unused & is_placed & ~due) - LAST_WORDS * later
        bonus = self._bonus(demands, now, due, jnp.where(is_placed, own_room, room), len(logits))
        logits -= self.repeat_penalty * _repeated(now, len(logits))

        # An outline's sentence goes on while it lacks a phrase of its own, unless later ones need the room.
        too_short = now.position + 2 - self.opening < self.min_tokens
        goes_on = (is_last & too_short) | (jnp.any(due & is_placed) & (is_last | (own_room > 0)))
        stops, has_stopped = _is_stop(self.next_state[now.rule]), _is_stop(now.rule)
        word_is_whole = now.just_used.any() | (demands.forced[now.position] != FREE)
        barred = (word_is_whole & self.joins_word) | (goes_on & stops)
        allowance = phrases.allowance.max(where=phrases.sentence == now.sentence, initial=3 * LAST_WORDS)
        # Phrases keep a text going, so near the limit it is brought to an end rather than cut.
        closes = ~outlined & ~too_short & jnp.any(phrases.cost > 0) & (room <= CLOSING_TOKENS)
        spent = now.position - now.began
        overdue = self._urge(spent, allowance, own_room)
        # A sentence that begins this late starts from no urge, or it would stop after a word.
        closing = self.strength.close * (1 - room / jnp.clip(room + spent, 1, CLOSING_TOKENS))
        urge = jnp.select([has_stopped, outlined, closes], [0, overdue, closing])
        logits = jnp.where(barred & (bonus == 0), -jnp.inf, logits + bonus + stops * urge)

        closes &= room <= FINAL_TOKENS
        may_end = jnp.where(outlined, is_last & has_stopped & ~goes_on, ~due.any() | (closes & has_stopped))
        logits = self._at_a_break(logits, has_stopped, ~is_last & ~goes_on & ~closes, may_end)

        given = demands.forced[jnp.minimum(now.position + 1, length - 1)]
        spare = jnp.where(outlined, room - SHORTEST_SENTENCE * later, length)
        forced = jnp.select(
            [given != FREE, spare <= 1, (spare == 2) & ~has_stopped],
            [given, jnp.where(is_last, self.end, self.sn), self.full_stop],
            FREE,
        )
        return jnp.where(jnp.arange(len(logits)) == forced, CERTAIN, logits)

    def _bonus(self, demands: Demands, now: Progress, due: Array, room: Array, size: int) -> Array:
        (sentence, cost, allowance), edges, strength = demands.phrases, demands.edges, self.strength
        is_free = sentence == ANYWHERE
        need = jnp.where(is_free, cost.sum(where=due & is_free), cost.sum(where=due & ~is_free))
        spent = now.position - jnp.where(is_free, 0, now.began)
        pull = strength.pull * need / _left(spent, allowance, room) + self._urge(spent, allowance, room)
        more = jnp.select(
            [edges.is_begun > 0, edges.origin != START_NODE], [strength.finish, strength.follow], 0
        )
        pull = jnp.minimum(pull, strength.most) * jnp.where(is_free, self.cover_strength, 1)
        each = pull[edges.phrase] + more
        each = jnp.maximum(each - edges.handicap, 1e-3)  # above 0, which says that no phrase wants a token
        return jnp.zeros(size).at[edges.token].max(each * _open_edges(demands, now, due))

    def _urge(self, spent: Array, allowance: Array, room: Array) -> Array:
        return self.strength.overdue * (spent / (spent + _left(spent, allowance, room))) ** 2

    def _at_a_break(self, logits: Array, has_stopped: Array, may_break: Array, may_end: Array) -> Array:
        """[SN] and the end token each inherit the other's probability where only one may come."""
        sn, end = logits[self.sn], logits[self.end]
        either = jnp.where(has_stopped, jnp.logaddexp(sn, end), -jnp.inf)
        logits = logits.at[self.sn].set(jnp.where(may_break, jnp.where(may_end, sn, either), -jnp.inf))
        return logits.at[self.end].set(jnp.where(may_end, jnp.where(may_break, end, either), -jnp.inf))


def _left(spent: Array, allowance: Array, room: Array) -> Array:
    return jnp.maximum(jnp.minimum(allowance - spent, room - LAST_WORDS), 1)


def _due(demands: Demands, now: Progress, used: Array) -> Array:
    return ~used & ((demands.phrases.sentence == ANYWHERE) | (demands.phrases.sentence == now.sentence))


def _open_edges(demands: Demands, now: Progress, due: Array) -> Array:
    edges = demands.edges
    return (
        due[edges.phrase]
        & (edges.target != START_NODE)
        & ((edges.origin == START_NODE) | now.nodes[edges.origin])
    )


def _repeated(now: Progress, size: int) -> Array:
    """[size]: by how many tokens the passage that each one would repeat is longer than a pair."""
    excess = jnp.clip(now.echo[:-1], 1, LONGEST_ECHO) - 1
    return jnp.zeros(size).at[now.tokens[1:]].max(excess)


def _is_stop(state: Array) -> Array:
    return (state == State.END) | (state == State.QUOTED_END)


class GuidedState(NamedTuple):
    own: Any  # the inner decoder's
    demands: Demands
    progress: Progress
    expected: Array  # [rows, vocabulary]: the model's own log-probabilities for the next token
    likelihood: Array  # [rows, length]: those of the tokens so far

    def mean_likelihood(self, slot: int, start: int, stop: int) -> float:
        """Over the tokens that were sampled."""
        is_sampled = np.array(self.demands.forced)[slot, start:stop] == FREE
        sampled = np.array(self.likelihood)[slot, start:stop][is_sampled]
        return float(np.maximum(sampled, -UNLIKELIEST).sum() / max(len(sampled), 1))


class GuidedDecoder(NamedTuple):
    inner: Any
    guide: Guide

    def start(self, inputs: tuple[Any, Demands], length: int) -> GuidedState:
        sources, demands = inputs
        rows, size = len(demands.forced), len(self.guide.joins_word)
        own, progress = self.inner.start(sources, length), jax.vmap(self.guide.start)(demands)
        return GuidedState(own, demands, progress, jnp.zeros((rows, size)), jnp.zeros((rows, length)))

    def step(self, state: GuidedState, token: Array) -> tuple[Array, GuidedState]:
        logits, own = self.inner.step(state.own, token)
        row, progress = (
            jnp.arange(token.size),
            jax.vmap(self.guide.advance)(state.demands, state.progress, token),
        )
        likelihood = state.likelihood.at[row, progress.position].set(state.expected[row, token])
        steered = jax.vmap(self.guide.steer)(state.demands, progress, logits)
        return steered, GuidedState(own, state.demands, progress, jax.nn.log_softmax(logits), likelihood)
