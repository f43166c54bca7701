"""The head generators' examples as arrays. Noise is drawn here, so that the mesh does not change it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from transsent_jax.backbone import Backbone, Records
from transsent_jax.config import DIALOGUE
from transsent_jax.lanes import Lanes, lanes_needed, lay_out
from transsent_jax.vocabulary import END, UNKNOWN, Tokens

TURN_SUBWORDS = 40  # a turn's last ones
MAX_SUBWORD_LETTERS = 20  # on average, by a wide margin: earlier letters of a turn need no tokenising


class Head(NamedTuple):
    labels: Tokens
    turns: np.ndarray  # [turns, TURN_SUBWORDS]
    given: tuple[float, ...] = ()  # anything else that the generator is told


class Visit(NamedTuple):
    head: Head
    read: Tokens  # the labels, with some hidden from the decoder
    noise: np.ndarray


class HeadBatch(NamedTuple):
    heads: Lanes
    turns: Any  # [examples, turns, TURN_SUBWORDS]
    given: Any  # [examples, n]
    noise: Any  # [examples, latent]
    real: Any  # [examples]
    kl_weight: Any


def turn_count(config: ConfigDict) -> int:
    return config.data.context_turns if config.task == DIALOGUE else 0


def encode_turns(context: Sequence[str], backbone: Backbone, count: int) -> np.ndarray:
    """The last `count` turns, with the latest last. UNKNOWN is padding."""
    turns = np.full((count, TURN_SUBWORDS), UNKNOWN, np.int32)
    latest_first = [turn[-TURN_SUBWORDS * MAX_SUBWORD_LETTERS :] for turn in context[::-1][:count]]
    for row, tokens in zip(turns[::-1], backbone.vocabulary.gist(latest_first), strict=False):
        row[: len(tokens)] = tokens[-TURN_SUBWORDS:]
    return turns


def make_heads(records: Records, backbone: Backbone, config: ConfigDict) -> list[Head]:
    """A head that is cut still ends, since it is read as a whole at its end token."""
    labels = backbone.labels([record["head"] for record in records], config.model.positions)
    return [
        Head([*each[:-1], END], encode_turns(record.get("context", ()), backbone, turn_count(config)))
        for record, each in zip(records, labels, strict=True)
    ]


class HeadLayout(NamedTuple):
    config: ConfigDict
    length: int  # of a lane
    given: int = 0

    def draw(self, head: Head, rng: np.random.Generator) -> Visit:
        hidden = rng.random(len(head.labels)) < self.config.heads.word_dropout
        noise = rng.standard_normal(self.config.heads.latent, np.float32)
        return Visit(head, np.where(hidden, UNKNOWN, head.labels).tolist(), noise)

    def load(self, row: Visit) -> int:
        return len(row.read)

    def needs(self, rows: Sequence[Visit]) -> Sizes:
        return (lanes_needed([row.read for row in rows], self.length),)

    def limits(self, examples: int) -> Sizes:
        return (examples,)

    def collate(self, rows: Sequence[Visit], examples: int, sizes: Sizes) -> HeadBatch:
        turns = np.full((examples, turn_count(self.config), TURN_SUBWORDS), UNKNOWN, np.int32)
        noise = np.zeros((examples, self.config.heads.latent), np.float32)
        for at, row in enumerate(rows):
            turns[at], noise[at] = row.head.turns, row.noise
        given = pad_rows([row.head.given for row in rows], (examples, self.given), 0, np.float32)
        labels, read = [row.head.labels for row in rows], [row.read for row in rows]
        heads = lay_out(labels, self.length, sizes[0], read)
        return HeadBatch(heads, turns, given, noise, np.arange(examples) < len(rows), np.float32(1))


def draw_noise(seeds: Sequence[int], size: int) -> np.ndarray:
    return np.stack([np.random.default_rng(seed).standard_normal(size, np.float32) for seed in seeds])
