"""Examples as arrays. Ids travel padded, with the capacities into which the model packs them."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from input_pipeline.packing import Ladder, deal, pad_rows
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
    texts: (
        Any  # [examples, 1 + negatives, decoder_width + 1]: the target first; an absent text is all padding
    )
    in_bag: Any  # [examples, decoder_width + 1]: marks each sentence's distinct content tokens in the target
    sizes: Sizes = dataclasses.field(metadata={"static": True})


class Rows(NamedTuple):
    """One example as a step sees it."""

    source: Tokens
    texts: list[Tokens]


Shards = Sequence[Sequence[Rows]]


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


def into_shards(rows: Sequence[Rows], shards: int) -> Shards:
    return deal(rows, [sum(map(len, each.texts)) for each in rows], shards)


def needed_sizes(shards: Shards, vocabulary: Vocabulary) -> Sizes:
    def needs(shard: Sequence[Rows]) -> Sizes:
        inputs = [len(text) - 1 for rows in shard for text in rows.texts if text]  # </s> is only a label
        return Sizes(
            decoder_tokens=sum(inputs),
            target_tokens=sum(len(rows.texts[0]) - 1 for rows in shard),
            source_tokens=sum(len(rows.source) for rows in shard),
            sentences=sum(rows.texts[0].count(vocabulary.sn) for rows in shard),
            decoder_width=max(inputs),
            source_width=max(len(rows.source) for rows in shard),
            phrases=max(rows.source.count(vocabulary.bos) - 1 for rows in shard),
        )

    return Sizes(*np.max([needs(shard) for shard in shards if shard], axis=0).tolist())


def collate(shards: Shards, examples: int, sizes: Sizes, vocabulary: Vocabulary) -> Batch:
    """Pads each shard to `examples` examples and to the widths in `sizes`."""
    versions, width = len(shards[0][0].texts), sizes.decoder_width + 1
    source, texts, in_bag = [], [], []
    for shard in shards:
        source.append(
            pad_rows([rows.source for rows in shard], (examples, sizes.source_width), vocabulary.pad)
        )
        flat = [text for rows in shard for text in rows.texts]
        texts.append(
            pad_rows(flat, (examples * versions, width), vocabulary.pad).reshape(examples, -1, width)
        )
        in_bag.append(
            pad_rows([_in_bag(rows.texts[0], vocabulary) for rows in shard], (examples, width), 0, bool)
        )
    return Batch(np.stack(source), np.stack(texts), np.stack(in_bag), sizes)


def make_collator(
    survey: Sequence[Shards], rungs: int, examples: int, vocabulary: Vocabulary, config: ConfigDict
) -> Callable[[Shards], Batch]:
    """Collates `examples` to a shard, into one of `rungs` shapes fitted to the batches in `survey`."""
    ladder = Ladder([needed_sizes(shards, vocabulary) for shards in survey], rungs)
    source, target = config.model.max_source_tokens, config.model.max_target_tokens
    limits = Sizes(
        decoder_tokens=examples * target * len(survey[0][0][0].texts),
        target_tokens=examples * target,
        source_tokens=examples * source,
        sentences=examples * target,
        decoder_width=target,
        source_width=source,
        phrases=source,
    )

    def make_batch(shards: Shards) -> Batch:
        return collate(
            shards, examples, Sizes(*ladder.fit(needed_sizes(shards, vocabulary), limits)), vocabulary
        )

    return make_batch


def _in_bag(target: Tokens, vocabulary: Vocabulary) -> np.ndarray:
    tokens = np.array(target)
    sentence = np.cumsum(tokens == vocabulary.sn)
    is_first = np.zeros(len(tokens), bool)
    is_first[np.unique(sentence * vocabulary.size + tokens, return_index=True)[1]] = True
    return is_first & vocabulary.is_content[tokens]
