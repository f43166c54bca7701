"""Turns a step's examples into arrays, shard by shard, in one of a few shapes."""

from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import jax
import numpy as np

from input_pipeline.packing import Ladder

Row = TypeVar("Row", contravariant=True)
Sizes = tuple[int, ...]


class Layout(Protocol[Row]):
    """How a model wants one shard of a batch."""

    def load(self, row: Row) -> int:
        """About how much work a row is."""

    def needs(self, rows: Sequence[Row]) -> Sizes:
        """The static sizes that would just hold `rows`, the costliest first."""

    def limits(self, examples: int) -> Sizes:
        """The most that any `examples` rows can need."""

    def collate(self, rows: Sequence[Row], examples: int, sizes: Sizes) -> Any:
        """A pytree of arrays, padded to `examples` rows. There may be no rows at all."""


class Collator(Generic[Row]):
    """Shapes follow from lengths alone, so all hosts agree on them while each builds only `own` shards."""

    def __init__(
        self,
        layout: Layout[Row],
        survey: Sequence[Sequence[Row]],
        rungs: int,
        batch_size: int,
        shards: int = 1,
        own: Sequence[int] | None = None,
    ) -> None:
        """Fits `rungs` shapes to the steps in `survey`."""
        self._layout, self._examples, self._shards = layout, batch_size // shards, shards
        self._own = range(shards) if own is None else own
        self._ladder = Ladder([self._needs(self._deal(rows)) for rows in survey], rungs)

    def __call__(self, rows: Sequence[Row]) -> Any:
        shards, sizes = self._deal(rows), self.sizes(rows)
        built = [self._layout.collate(shards[shard], self._examples, sizes) for shard in self._own]
        return jax.tree.map(lambda *parts: np.stack(parts), *built)

    def sizes(self, rows: Sequence[Row]) -> Sizes:
        return self._ladder.fit(self._needs(self._deal(rows)), self._layout.limits(self._examples))

    def _deal(self, rows: Sequence[Row]) -> list[list[Row]]:
        """By turns, largest first, so that shards get about the same load."""
        order = np.argsort([self._layout.load(row) for row in rows], kind="stable")[::-1]
        return [[rows[index] for index in order[shard :: self._shards]] for shard in range(self._shards)]

    def _needs(self, shards: Sequence[Sequence[Row]]) -> Sizes:
        return tuple(np.max([self._layout.needs(rows) for rows in shards if rows], axis=0).tolist())
