"""The batches that training sees: each is a function of the seed and its step alone."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import grain
import numpy as np

from input_pipeline.collation import Collator, Layout
from input_pipeline.packing import SURVEYED_STEPS, rungs_for

PREFETCHED_BATCHES = 8


class Plan(Protocol):
    @property
    def steps(self) -> int: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def shards(self) -> int: ...
    @property
    def own_shards(self) -> Sequence[int] | None: ...


class Batches:
    """`draw` turns an example into the row that one visit sees, with that visit's own random numbers."""

    def __init__(
        self,
        layout: Layout,
        train: Sequence[Any],
        validation: Sequence[Any],
        seed: int,
        draw: Callable[[Any, np.random.Generator], Any] | None = None,
    ) -> None:
        self.train, self.validation = train, validation
        self._layout, self._seed, self._draw = layout, seed, draw

    @property
    def train_size(self) -> int:
        return len(self.train)

    def order(self, plan: Plan) -> grain.MapDataset:
        return training_order(self.train_size, plan.batch_size, plan.steps, self._seed)

    def train_batches(self, plan: Plan, start: int) -> Iterator[Any]:
        steps = self.order(plan).map(lambda visits: self._rows(self.train, visits))
        collator = self._collator(list(steps[:SURVEYED_STEPS]), rungs_for(plan.steps), plan)
        return prefetch(steps[start:].map(collator))

    def validation_batches(self, plan: Plan) -> Iterator[Any]:
        """The same batches every time, so that validation losses can be compared."""
        visits = [(index, 0) for index in range(len(self.validation))]
        starts = range(0, len(visits), plan.batch_size)
        steps = [self._rows(self.validation, visits[at : at + plan.batch_size]) for at in starts]
        return map(self._collator(steps, 1, plan), steps)

    def _rows(self, examples: Sequence[Any], visits: Sequence[tuple[int, int]]) -> list[Any]:
        if self._draw is None:
            return [examples[index] for index, _ in visits]
        return [
            self._draw(examples[visit[0]], np.random.default_rng((self._seed, *visit))) for visit in visits
        ]

    def _collator(self, survey: Sequence[Sequence[Any]], rungs: int, plan: Plan) -> Collator:
        return Collator(self._layout, survey, rungs, plan.batch_size, plan.shards, plan.own_shards)


def training_order(size: int, batch_size: int, steps: int, seed: int) -> grain.MapDataset:
    """For each step, its (index, epoch) pairs. Every epoch is a new shuffle of all `size` examples."""
    visits = grain.MapDataset.range(size).shuffle(seed).repeat()
    visits = visits.map_with_index(lambda visit, index: (index, visit // size))
    return visits[: steps * batch_size].batch(batch_size, batch_fn=list)


def prefetch(batches: grain.MapDataset) -> Iterator[Any]:
    """Builds batches in a thread while the device works."""
    return iter(batches.to_iter_dataset(grain.ReadOptions(1, PREFETCHED_BATCHES)))
