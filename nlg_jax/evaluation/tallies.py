"""Scores that keep each example's counts, so that they can be worked out again for any resample."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


def _ratio(sums: np.ndarray) -> np.ndarray:
    return sums[..., 0] / np.maximum(sums[..., 1], 1)


def _bleu(sums: np.ndarray) -> np.ndarray:
    """From the output's length, the reference's, and then matches and n-grams for each n."""
    precisions = sums[..., 2::2] / np.maximum(sums[..., 3::2], 1)
    brevity = np.exp(np.minimum(1 - sums[..., 1] / np.maximum(sums[..., 0], 1), 0))
    return 100 * brevity * precisions.prod(axis=-1) ** (1 / precisions.shape[-1])


FORMULAS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ratio": _ratio,
    "exp_ratio": lambda sums: np.exp(_ratio(sums)),
    "bleu": _bleu,
}


class Tally(float):
    """A formula's value for the sums of `counts`, [examples, k]. The second count is an example's size."""

    formula: str
    counts: np.ndarray

    def __new__(cls, formula: str, counts: ArrayLike) -> Self:
        counts = np.asarray(counts, float)
        tally = super().__new__(cls, FORMULAS[formula](counts.sum(axis=0)))
        tally.formula, tally.counts = formula, counts
        return tally

    @classmethod
    def mean(cls, totals: Sequence[float], sizes: ArrayLike = 1, formula: str = "ratio") -> Self:
        return cls(formula, np.stack(np.broadcast_arrays(totals, sizes), axis=1))

    def weighted(self, weights: np.ndarray) -> np.ndarray:
        """The score of each resample, from how often it has each example: [resamples, examples]."""
        return FORMULAS[self.formula](weights @ self.counts)

    def by_example(self) -> np.ndarray:
        """NaN for an example of size zero."""
        return np.where(self.counts[:, 1] > 0, FORMULAS[self.formula](self.counts), np.nan)


def to_json(scores: Mapping[str, float]) -> dict[str, Any]:
    return {
        key: [score.formula, score.counts.tolist()] if isinstance(score, Tally) else score
        for key, score in scores.items()
    }


def from_json(stored: Mapping[str, Any]) -> dict[str, float]:
    return {key: Tally(*score) if isinstance(score, list) else score for key, score in stored.items()}
