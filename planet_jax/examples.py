"""Records as tokens, cut to the model's limits at phrase and sentence ends."""

import dataclasses
import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from planet_jax.vocabulary import Vocabulary

log = logging.getLogger(__name__)

Tokens = list[int]
Sentences = list[Tokens]  # without their [SN]


@dataclasses.dataclass
class Source:
    statement: Tokens
    phrases: list[Tokens]

    def tokens(self, vocabulary: Vocabulary) -> Tokens:
        """<s> statement <s> phrase <s> phrase </s>: BART's own start token is the segmenter."""
        parts = (self.statement, *self.phrases)
        return [*itertools.chain.from_iterable((vocabulary.bos, *part) for part in parts), vocabulary.eos]


@dataclasses.dataclass
class Example:
    topic: str  # the same for all texts that answer one statement
    source: Source
    sentences: Sentences
    refilled: Sentences | None = None  # the MASK negative


def prompt(vocabulary: Vocabulary) -> tuple[int, ...]:
    """What the decoder reads before its first sentence, in training and in decoding alike."""
    return vocabulary.start, vocabulary.bos


def target_tokens(sentences: Sentences, vocabulary: Vocabulary) -> Tokens:
    """</s> <s> [SN] sentence [SN] sentence </s>"""
    body = itertools.chain.from_iterable((vocabulary.sn, *sentence) for sentence in sentences)
    return [*prompt(vocabulary), *body, vocabulary.eos]


def fit_sentences(sentences: Sentences, max_tokens: int) -> Sentences:
    """As many whole sentences as the decoder can read. Only a first one that is too long alone is cut."""
    room = max_tokens - 2  # after the prompt
    ends = np.cumsum([1 + len(sentence) for sentence in sentences])
    return sentences[: np.searchsorted(ends, room, side="right")] or [sentences[0][: room - 1]]


def make_sources(
    records: Iterable[Mapping[str, Any]], vocabulary: Vocabulary, max_tokens: int, label: str
) -> list[Source]:
    sources = []
    cuts: Counter[str] = Counter()
    for record in records:
        statement, *phrases = vocabulary.encode([record["statement"], *record.get("keyphrases", ())])
        room = max_tokens - 2 - len(statement)
        cuts["statements cut"] += room < 0
        source = Source(statement[: max_tokens - 2], [])
        for phrase in filter(None, phrases):
            if len(phrase) < room:
                source.phrases.append(phrase)
                room -= 1 + len(phrase)
            else:
                cuts["keyphrases left out"] += 1
        sources.append(source)
    _log_cuts(cuts, label, f"model.max_source_tokens={max_tokens}")
    return sources


def make_examples(
    records: Sequence[Mapping[str, Any]], vocabulary: Vocabulary, max_source: int, max_target: int, label: str
) -> list[Example]:
    examples = []
    cuts: Counter[str] = Counter()
    for record, source in zip(records, make_sources(records, vocabulary, max_source, label), strict=True):
        whole = vocabulary.sentence_rule.split(*vocabulary.encode([record["target"]]))
        sentences = fit_sentences(whole, max_target)
        if sentences != whole:
            cuts[
                f"targets cut {'at a sentence end' if sentences[0] == whole[0] else 'inside a sentence'}"
            ] += 1
        examples.append(Example(" ".join(record["statement"].casefold().split()), source, sentences))
    _log_cuts(cuts, label, f"model.max_target_tokens={max_target}")
    return examples


MakeExamples = Callable[[Sequence[Mapping[str, Any]], Vocabulary, int, int, str], list[Example]]


def _log_cuts(cuts: Counter[str], label: str, limit: str) -> None:
    for what, count in (+cuts).items():
        log.warning("%s: %d %s to fit %s", label, count, what, limit)
