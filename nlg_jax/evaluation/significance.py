"""How far scores can be trusted: paired bootstrap intervals, and Welch's t-test."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from nlg_jax.evaluation.tallies import Tally

RESAMPLES = 1000
LEVEL = 0.05


class Estimate(NamedTuple):
    interval: list[float]
    difference: float  # from the reference system
    difference_interval: list[float]
    welch_p: float  # against the reference system
    leads: bool  # significantly better than every system that does not lead


def resampling_weights(groups: Sequence[Hashable]) -> np.ndarray:
    """[resamples, examples]. A group's examples are drawn together, since they are not independent."""
    numbers: dict[Hashable, int] = {}
    group = [numbers.setdefault(each, len(numbers)) for each in groups]
    shares = np.full(len(numbers), 1 / len(numbers))
    return np.random.default_rng(0).multinomial(len(numbers), shares, RESAMPLES)[:, group]


def estimate(
    systems: Mapping[str, Sequence[Tally]], reference: str, weights: np.ndarray, direction: int
) -> dict[str, Estimate]:
    """For one score, from each system's decodes. `direction` is 1 if more is better, -1 if less, else 0."""
    means = {name: float(np.mean(decodes)) for name, decodes in systems.items()}
    resampled = {name: np.mean([t.weighted(weights) for t in each], axis=0) for name, each in systems.items()}
    examples = {name: np.mean([t.by_example() for t in each], axis=0) for name, each in systems.items()}
    ranked = sorted(systems, key=lambda name: -direction * means[name])
    leaders = _leaders(ranked, examples, direction) if direction else []
    return {
        name: Estimate(
            _interval(resampled[name]),
            means[name] - means[reference],
            _interval(resampled[name] - resampled[reference]),
            _welch(examples[name], examples[reference])[1],
            name in leaders,
        )
        for name in systems
    }


def _interval(resampled: np.ndarray) -> list[float]:
    return np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()


def _welch(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The statistic and p. Samples that are too few, or equal and constant, show no difference."""
    with warnings.catch_warnings(action="ignore"):
        result: Any = stats.ttest_ind(first, second, equal_var=False, nan_policy="omit")
    return (0.0, 1.0) if np.isnan(result.pvalue) else (float(result.statistic), float(result.pvalue))


def _leaders(ranked: Sequence[str], examples: Mapping[str, np.ndarray], direction: int) -> Sequence[str]:
    """The fewest top systems, at most half of all, that each beat all the others."""

    def beats(better: str, worse: str) -> bool:
        statistic, p = _welch(examples[better], examples[worse])
        return direction * statistic > 0 and p < LEVEL

    for size in range(1, len(ranked) // 2 + 1):
        if all(beats(better, worse) for better in ranked[:size] for worse in ranked[size:]):
            return ranked[:size]
    return []
