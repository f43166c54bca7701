"""What the baselines share that write a whole sentence for a marker: a head, a joint, and a tail."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from ml_collections import ConfigDict

from nlg_jax import settings
from nlg_jax.decoding.sampler import Decoder
from nlg_jax.errors import UsageError
from transsent_jax.backbone import Backbone, Records
from transsent_jax.chains import Job, Written
from transsent_jax.config import HEADS
from transsent_jax.head_batches import Head, make_heads
from transsent_jax.vocabulary import END, START
from transsent_jax.writer import Writer


def vocab_size(backbone: Backbone) -> int:
    """The joint is one more token."""
    return backbone.vocabulary.size + 1


def most_labels(config: ConfigDict) -> int:
    return 2 * (config.model.positions + 1)


def own_config(config: ConfigDict) -> ConfigDict:
    """They train as TransSent's own head generator does."""
    own = settings.for_stage(config, HEADS)
    own.train.start_from = config.train.start_from
    return own


def marker_flags(markers: Sequence[int], backbone: Backbone) -> np.ndarray:
    """Scaled to weigh as much as a latent does."""
    return 4 * np.eye(len(backbone.markers), dtype=np.float32)[list(markers)]


def make_sentences(records: Records, backbone: Backbone, config: ConfigDict) -> list[Head]:
    tails = backbone.labels([record["tail"] for record in records], config.model.positions)
    flags = marker_flags([backbone.marker_id(record["marker"]) for record in records], backbone)
    return [
        Head([*head.labels[:-1], backbone.vocabulary.size, *tail[:-1], END], head.turns, tuple(given))
        for head, tail, given in zip(make_heads(records, backbone, config), tails, flags, strict=True)
    ]


class State(NamedTuple):
    inner: Any
    in_tail: Array
    written: Array  # tokens of the present clause


class TwoClauses(NamedTuple):
    """Holds a decoder to a head and a tail, neither empty. A head that would end the sentence is joined."""

    decoder: Decoder
    joint: int
    longest_head: int

    def start(self, inputs: Any, length: int) -> State:
        return State(
            self.decoder.start(inputs, length), jnp.zeros(len(inputs), bool), jnp.zeros(len(inputs), int)
        )

    def step(self, state: State, token: Array) -> tuple[Array, State]:
        logits, inner = self.decoder.step(state.inner, token)
        in_tail = state.in_tail | (token == self.joint)
        written = jnp.where((token == self.joint) | (token == START), 0, state.written + 1)
        tokens, closing = jnp.arange(logits.shape[1]), jnp.logaddexp(logits[:, END], logits[:, self.joint])
        is_word = (
            (tokens != END) & (tokens != self.joint) & (in_tail | (written < self.longest_head))[:, None]
        )
        closes = (tokens == jnp.where(in_tail, END, self.joint)[:, None]) & (written > 0)[:, None]
        return jnp.where(closes, closing[:, None], jnp.where(is_word, logits, -jnp.inf)), State(
            inner, in_tail, written
        )


class SentenceWriter(Writer):
    @abc.abstractmethod
    def for_sentences(
        self, jobs: Sequence[Job], flags: np.ndarray, seeds: Sequence[int]
    ) -> tuple[Decoder, np.ndarray]:
        """The decoder, and its inputs."""

    def clauses(self, jobs: Sequence[Job], seed: int) -> list[Written]:
        if any(job.head is not None for job in jobs):
            raise UsageError(
                f"{self.config.system} writes whole sentences, so it takes no head, and only one marker"
            )
        seeds, joint, positions = (
            [job.seed(seed) for job in jobs],
            self.backbone.vocabulary.size,
            self.config.model.positions,
        )
        decoder, inputs = self.for_sentences(
            jobs, marker_flags([job.marker for job in jobs], self.backbone), seeds
        )
        rows = self.decode(TwoClauses(decoder, joint, positions), inputs, seeds, more_tokens=positions + 1)
        return [
            (self.text(row.tokens[:at]), self.text(row.tokens[at + 1 :]), row.truncated)
            for row in rows
            for at in [row.tokens.index(joint)]
        ]
