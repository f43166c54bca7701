"""Several systems' scores on the same examples, with their statistics, as grids of text."""

import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from nlg_jax.evaluation import significance
from nlg_jax.evaluation.scoring import Presentation, Scores, Table, mean_scores
from nlg_jax.evaluation.significance import Estimate
from nlg_jax.evaluation.tallies import Tally

Seeds = Sequence[Sequence[Scores]]  # each seed's decodes


class Cell(NamedTuple):
    value: str
    aside: str = ""


class Grid(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]


class Comparison:
    """The first system is the reference, from which the others' differences are taken."""

    def __init__(self, systems: Mapping[str, Seeds], groups: Sequence[Hashable], style: Presentation) -> None:
        self.style, self.reference, self._seeds = style, next(iter(systems)), systems
        decodes = {name: [scores for seed in seeds for scores in seed] for name, seeds in systems.items()}
        self.scores = {name: mean_scores(each) for name, each in decodes.items()}
        self.estimates: dict[str, dict[str, Estimate]] = {name: {} for name in systems}
        weights = significance.resampling_weights(groups)
        for key in dict.fromkeys(key for scores in self.scores.values() for key in scores):
            tallies = {
                name: [tally for scores in each if isinstance(tally := scores[key], Tally)]
                for name, each in decodes.items()
                if key in self.scores[name]
            }
            # A score by marker, say, has only some of the examples.
            if all(each and len(each[0].counts) == len(groups) for each in tallies.values()):
                found = significance.estimate(
                    tallies, next(iter(tallies)), weights, style.directions.get(key, 1)
                )
                for name, estimate in found.items():
                    self.estimates[name][key] = estimate

    def notes(self) -> list[str]:
        seeds = max(map(len, self._seeds.values()))
        return [
            f"Brackets are {1 - significance.LEVEL:.0%} bootstrap intervals over the examples, resampled by "
            f"{self.style.group_field}. They leave out the luck of training.",
            "One seed cannot rank close systems." if seeds == 1 else f"Scores are means over {seeds} seeds.",
            f"*: beats each system without a star (Welch's t-test over examples, p < {significance.LEVEL}).",
            *self.style.notes,
        ]

    def grids(self) -> list[Grid]:
        tables = self.present(self.style.tables)
        grids = [self._grid(table.title, table, self._score) for table in tables]
        if rest := [name for name in tables[0].systems if name != self.reference]:
            others = tables[0]._replace(systems=rest)
            grids.append(self._grid(f"Paired differences from {self.reference}", others, self._difference))
        if any(len(seeds) > 1 for seeds in self._seeds.values()):
            grids.append(self._grid("Standard deviations over seeds", tables[0], self._deviation))
        return grids

    def present(self, tables: Sequence[Table]) -> list[Table]:
        """Cut down to the systems and scores that there are. One that names its systems needs two of them."""
        cut = []
        for table in tables:
            systems = [name for name in table.systems or self.scores if name in self.scores]
            keys = [key for key in table.keys if any(key in self.scores[name] for name in systems)]
            systems = [name for name in systems if any(key in self.scores[name] for key in keys)]
            if keys and len(systems) > bool(table.systems):
                cut.append(Table(table.title, keys, systems))
        return cut

    def label(self, key: str) -> str:
        return self.style.labels[key][0]

    def _grid(self, title: str, table: Table, cell: Callable[[str, str], Cell]) -> Grid:
        rows = {
            name: [cell(name, key) if key in self.scores[name] else Cell("–") for key in table.keys]
            for name in table.systems
        }
        return Grid(title, [self.label(key) for key in table.keys], rows)

    def _score(self, name: str, key: str) -> Cell:
        value, estimate = self.scores[name][key], self.estimates[name].get(key)
        if estimate is None:
            return Cell(self._number(key, value))
        return Cell(self._number(key, value) + "*" * estimate.leads, self._range(key, estimate.interval))

    def _difference(self, name: str, key: str) -> Cell:
        if (estimate := self.estimates[name].get(key)) is None or key not in self.scores[self.reference]:
            return Cell("–")
        p = "p < 0.001" if estimate.welch_p < 0.001 else f"p = {estimate.welch_p:.3f}"
        return Cell(
            self._number(key, estimate.difference), f"{self._range(key, estimate.difference_interval)} {p}"
        )

    def _deviation(self, name: str, key: str) -> Cell:
        means = [mean_scores(seed)[key] for seed in self._seeds[name]]
        return Cell(self._number(key, statistics.stdev(means)) if len(means) > 1 else "–")

    def _range(self, key: str, interval: Sequence[float]) -> str:
        return "[{}, {}]".format(*(self._number(key, end) for end in interval))

    def _number(self, key: str, value: float) -> str:
        """A score has the same decimals everywhere."""
        largest = max(abs(scores.get(key, 0)) for scores in self.scores.values())
        return f"{value:.{3 if largest <= 1 else 2 if largest < 10 else 1}f}"
