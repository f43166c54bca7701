"""Pads rows, and picks a batch's shape from a few, so that little is compiled."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

Row = Sequence[float] | np.ndarray

SIZE_MULTIPLE = 8
RUNG_GROWTH = 1.125
SURVEYED_STEPS = 256  # a run's shapes are fitted to this many first steps
STEPS_PER_RUNG, MAX_RUNGS = 64, 3  # a shape must be used for a while to repay its compilation


def round_up(size: int, multiple: int) -> int:
    return max(size + -size % multiple, multiple)


def pad_rows(
    rows: Sequence[Row], shape: tuple[int, int], fill: int, dtype: DTypeLike = np.int32
) -> np.ndarray:
    padded = np.full(shape, fill, dtype)
    for index, row in enumerate(rows):
        padded[index, : len(row)] = row
    return padded


def rungs_for(batches: int) -> int:
    return min(MAX_RUNGS, 1 + batches // STEPS_PER_RUNG)


class Ladder:
    """A few shapes, each at least as large as the one before, fitted to what some batches need."""

    def __init__(self, needs: Sequence[Sequence[int]], rungs: int) -> None:
        """`needs` is [batches, sizes]. Its first size is the one that costs most."""
        cheapest_first = np.array(sorted(map(tuple, needs)))
        largest_so_far = np.maximum.accumulate(cheapest_first)
        # Needs have a long tail, so the upper rungs serve fewer batches.
        shares = 1 - (1 - np.arange(1, rungs + 1) / rungs) ** 1.5
        self._rungs = largest_so_far[np.ceil(shares * len(needs)).astype(int) - 1]

    def fit(self, need: Sequence[int], limits: Sequence[int]) -> tuple[int, ...]:
        """The lowest rung that holds `need`. Past the top, all sizes grow together, up to their `limits`."""
        rungs, growth = self._rungs, 1.0
        while True:
            for rung in rungs:
                shape = np.minimum([round_up(int(size * growth), SIZE_MULTIPLE) for size in rung], limits)
                if np.all(shape >= need):
                    return tuple(shape.tolist())
            rungs, growth = np.maximum(rungs[-1:], 1), growth * RUNG_GROWTH if growth == 1 else growth * 2
