"""What scoring a run gives, whatever the model."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Scores = Mapping[str, float]
Tables = Mapping[str, Mapping[str, Mapping[str, object]]]  # {heading: {row: {column: value}}}

FLUENCY_LABELS = {
    "ppl": ("Perplexity", "Of the outputs under GPT-2; lower reads more smoothly"),
    "nll": ("NLL", "Its logarithm: nats for each token"),
}


class Assessment(NamedTuple):
    results: Scores  # for results.json
    columns: Mapping[str, Scores]  # the system and its controls, side by side
    tables: Tables
    notes: Sequence[str]
    labels: Mapping[str, tuple[str, str]]  # each score's name and meaning
    sample_layout: str  # the report's template for one prediction
    decodes: Sequence[Scores] = ()  # each decode's own, with their tallies


class Table(NamedTuple):
    title: str
    keys: Sequence[str]
    systems: Sequence[str] = ()  # by default, all


class Presentation(NamedTuple):
    """How a paper shows systems side by side, and what it asks people about them."""

    tables: Sequence[Table]
    figures: Sequence[Table]
    labels: Mapping[str, tuple[str, str]]
    directions: Mapping[str, int]  # -1 where less is better, 0 where neither is. Otherwise more is
    notes: Sequence[str]
    group_field: str  # records that agree in it are resampled together
    shown: Callable[[Mapping[str, Any]], dict[str, str]]  # a prediction's input, then its `text`
    criteria: Mapping[str, str]  # each with what 1, 3 and 5 mean
    rated_samples: int


def mean_scores(decodes: Sequence[Scores]) -> dict[str, float]:
    shared = (key for key in decodes[0] if all(key in scores for scores in decodes))
    return {key: statistics.fmean(scores[key] for scores in decodes) for key in shared}
