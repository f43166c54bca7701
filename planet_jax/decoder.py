"""PLANET as the sampler sees it: one cached step, with [SN] forced at each sentence end (Appendix A.2)."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from nlg_jax.backbones.attention import Memory
from nlg_jax.backbones.matmul import activation_dtype
from nlg_jax.backbones.packing import Packing
from nlg_jax.backbones.transformer import empty_cache
from planet_jax.model import Encoded, Planet
from planet_jax.sentences import State
from planet_jax.vocabulary import Vocabulary


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sources:
    ids: Any  # [rows, width]
    capacity: int = dataclasses.field(metadata={"static": True})
    phrases: int = dataclasses.field(metadata={"static": True})


class DecoderState(NamedTuple):
    encoded: Encoded
    cache: list[Memory]
    hidden: Array  # [rows, length, width]; the states at [SN] give the plans
    position: Array  # [rows]
    sentence: Array  # [rows], the `State` of the sentence rule


class SentenceLogits(NamedTuple):
    """The sentence rule's tables, [state, token], over the rows of the output matrix."""

    next_state: Array
    allowed: Array
    means_sn: Array  # [SN], and the tokens that would start a sentence without it

    @classmethod
    def of(cls, vocabulary: Vocabulary, rows: int) -> Self:
        rule = vocabulary.sentence_rule
        next_state, means_sn = rule.next_state.copy(), rule.breaks.copy()
        next_state[:, vocabulary.sn] = State.START
        means_sn[:, vocabulary.sn] = rule.breaks.any(axis=1)
        allowed = vocabulary.is_text & ~rule.breaks
        allowed[:, vocabulary.eos] = True
        allowed[State.START] &= vocabulary.starts_word
        padding = ((0, 0), (0, rows - vocabulary.size))
        return cls(*(jnp.asarray(np.pad(table, padding)) for table in (next_state, allowed, means_sn)))

    def apply(self, logits: Array, state: Array, sn: int) -> Array:
        # [SN] inherits the probability that it displaces, so that forcing it never favours a stray token.
        sn_logit = jax.nn.logsumexp(logits, axis=1, keepdims=True, where=self.means_sn[state])
        return jnp.where(
            jnp.arange(logits.shape[1]) == sn, sn_logit, jnp.where(self.allowed[state], logits, -jnp.inf)
        )


class PlanetDecoder(NamedTuple):
    model: Planet
    rule: SentenceLogits

    def start(self, inputs: Sources, length: int) -> DecoderState:
        bart, rows = self.model.bart, len(inputs.ids)
        encoded = self.model.encode(inputs.ids, inputs.capacity, inputs.phrases)
        hidden = jnp.zeros((rows, length, bart.config.d_model), activation_dtype(bart.dtype))
        zeros = jnp.zeros(rows, jnp.int32)
        return DecoderState(
            encoded, empty_cache(bart.decoder.layers, rows, length), hidden, zeros, zeros.astype(jnp.int8)
        )

    def step(self, state: DecoderState, token: Array) -> tuple[Array, DecoderState]:
        model, position = self.model, state.position
        hidden, cache = model.bart.decode_step(token, position, state.cache, state.encoded.source)
        selected = model.select(hidden, Packing(jnp.ones((token.size, 1), bool)), state.encoded)
        sentence = self.rule.next_state[state.sentence, token]
        logits = self.rule.apply(model.bart.tokens.logits(selected), sentence, model.sn)
        all_hidden = state.hidden.at[jnp.arange(token.size), position].set(hidden)
        return logits, DecoderState(state.encoded, cache, all_hidden, position + 1, sentence)
