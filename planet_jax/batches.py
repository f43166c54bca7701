"""Examples as arrays. Ids travel padded, with the capacities into which the model packs them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.packing import pad_rows
from planet_jax.config import negative_kinds
from planet_jax.examples import Example, Source, Tokens, target_tokens
from planet_jax.negatives import Negatives
from planet_jax.vocabulary import Vocabulary


class Sizes(NamedTuple):
    """What one shard of a batch needs, or has room for."""

    decoder_tokens: int  # of targets and negatives
    target_tokens: int
    source_tokens: int
    sentences: int
    decoder_width: int
    source_width: int
    phrases: int  # of one example


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Batch:
    """Each array starts with [shards]; the loss sees one shard."""

    source: Any  # [examples, source_width]
    texts: Any  # [examples, 1 + negatives, decoder_width + 1]: the target first; an absent text is padding
    in_bag: Any  # [examples, decoder_width + 1]: marks each sentence's distinct content tokens in the target
    sizes: Sizes = dataclasses.field(metadata={"static": True})


class Rows(NamedTuple):
    """One example as a step sees it."""

    source: Tokens
    texts: list[Tokens]


def make_rows(
    example: Example, vocabulary: Vocabulary, negatives: Negatives, rng: np.random.Generator
) -> Rows:
    """Shuffles the keyphrases, which have no order, and draws the negatives."""
    phrases = [example.source.phrases[index] for index in rng.permutation(len(example.source.phrases))]
    texts = [example.sentences, *negatives.draw(example, rng)]
    return Rows(
        Source(example.source.statement, phrases).tokens(vocabulary),
        [target_tokens(sentences, vocabulary) if sentences else [] for sentences in texts],
    )


class RowsLayout(NamedTuple):
    vocabulary: Vocabulary
    versions: int  # of a text: the target and its negatives
    max_source: int
    max_target: int

    @classmethod
    def of(cls, vocabulary: Vocabulary, config: ConfigDict) -> Self:
        versions = 1 + len(negative_kinds(config.loss))
        return cls(vocabulary, versions, config.model.max_source_tokens, config.model.max_target_tokens)

    def load(self, row: Rows) -> int:
        return sum(map(len, row.texts))

    def needs(self, rows: Sequence[Rows]) -> Sizes:
        inputs = [len(text) - 1 for row in rows for text in row.texts if text]  # </s> is only a label
        return Sizes(
            decoder_tokens=sum(inputs),
            target_tokens=sum(len(row.texts[0]) - 1 for row in rows),
            source_tokens=sum(len(row.source) for row in rows),
            sentences=sum(row.texts[0].count(self.vocabulary.sn) for row in rows),
            decoder_width=max(inputs),
            source_width=max(len(row.source) for row in rows),
            phrases=max(row.source.count(self.vocabulary.bos) - 1 for row in rows),
        )

    def limits(self, examples: int) -> Sizes:
        return Sizes(
            decoder_tokens=examples * self.max_target * self.versions,
            target_tokens=examples * self.max_target,
            source_tokens=examples * self.max_source,
            sentences=examples * self.max_target,
            decoder_width=self.max_target,
            source_width=self.max_source,
            phrases=self.max_source,
        )

    def collate(self, rows: Sequence[Rows], examples: int, sizes: Sequence[int]) -> Batch:
        sizes, pad = Sizes(*sizes), self.vocabulary.pad
        width = sizes.decoder_width + 1
        texts = pad_rows([text for row in rows for text in row.texts], (examples * self.versions, width), pad)
        return Batch(
            pad_rows([row.source for row in rows], (examples, sizes.source_width), pad),
            texts.reshape(examples, self.versions, width),
            pad_rows([_in_bag(row.texts[0], self.vocabulary) for row in rows], (examples, width), 0, bool),
            sizes,
        )


def _in_bag(target: Tokens, vocabulary: Vocabulary) -> np.ndarray:
    tokens = np.array(target)
    sentence = np.cumsum(tokens == vocabulary.sn)
    is_first = np.zeros(len(tokens), bool)
    is_first[np.unique(sentence * vocabulary.size + tokens, return_index=True)[1]] = True
    return is_first & vocabulary.is_content[tokens]
