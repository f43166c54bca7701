"""What scoring a run gives, whatever the model."""

import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Scores = Mapping[str, float]
Tables = Mapping[str, Mapping[str, Mapping[str, object]]]  # {heading: {row: {column: value}}}


class Assessment(NamedTuple):
    results: Scores  # for results.json
    columns: Mapping[str, Scores]  # the system and its controls, side by side
    tables: Tables
    notes: Sequence[str]
    labels: Mapping[str, tuple[str, str]]  # each score's name and meaning
    sample_layout: str  # the report's template for one prediction


def mean_scores(decodes: Sequence[Scores]) -> dict[str, float]:
    shared = (key for key in decodes[0] if all(key in scores for scores in decodes))
    return {key: statistics.fmean(scores[key] for scores in decodes) for key in shared}
