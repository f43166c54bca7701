"""Incoherent versions of a target (section 3.5). MASK is filled beforehand, by `mask_filling`."""

import bisect
from collections.abc import Sequence

import numpy as np

from planet_jax.examples import Example, Sentences, fit_sentences


def shuffled(sentences: Sentences, rng: np.random.Generator) -> Sentences:
    """In another order, if there is one."""
    other = sentences.copy()
    while other == sentences and other.count(other[0]) < len(other):
        rng.shuffle(other)
    return other


class Negatives:
    def __init__(self, kinds: Sequence[str], training: Sequence[Example], max_tokens: int) -> None:
        self.kinds, self._max_tokens = kinds, max_tokens
        self._pool = sorted(training, key=lambda example: example.topic)
        self._topics = [example.topic for example in self._pool]

    def draw(self, example: Example, rng: np.random.Generator) -> list[Sentences | None]:
        """One for each kind, or None where that kind gives nothing that differs from the target."""
        makers = {
            "shuffle": lambda example, rng: shuffled(example.sentences, rng),
            "replace": self._replace,
            "different": self._different,
            "mask": lambda example, _: example.refilled,
        }
        drawn = (makers[kind](example, rng) for kind in self.kinds)
        fitted = (sentences and fit_sentences(sentences, self._max_tokens) for sentences in drawn)
        return [None if sentences == example.sentences else sentences for sentences in fitted]

    def _replace(self, example: Example, rng: np.random.Generator) -> Sentences | None:
        sentences = example.sentences.copy()
        for place in rng.permutation(len(sentences))[: max(1, len(sentences) // 2)]:
            if (other := self._different(example, rng)) is None:
                return None
            sentences[place] = other[rng.integers(len(other))]
        return sentences

    def _different(self, example: Example, rng: np.random.Generator) -> Sentences | None:
        """The target of a training example with another statement."""
        first = bisect.bisect_left(self._topics, example.topic)
        same = bisect.bisect_right(self._topics, example.topic) - first
        if same == len(self._pool):
            return None
        index = int(rng.integers(len(self._pool) - same))
        return self._pool[index + same * (index >= first)].sentences
