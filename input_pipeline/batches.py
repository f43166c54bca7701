"""The order in which training sees examples: a function of the seed and the step alone."""

from collections.abc import Iterator
from typing import Any

import grain

PREFETCHED_BATCHES = 8


def training_order(size: int, batch_size: int, steps: int, seed: int) -> grain.MapDataset:
    """For each step, its (index, epoch) pairs. Every epoch is a new shuffle of all `size` examples."""
    visits = grain.MapDataset.range(size).shuffle(seed).repeat()
    visits = visits.map_with_index(lambda visit, index: (index, visit // size))
    return visits[: steps * batch_size].batch(batch_size, batch_fn=list)


def prefetch(batches: grain.MapDataset) -> Iterator[Any]:
    """Builds batches in a thread while the device works."""
    return iter(batches.to_iter_dataset(grain.ReadOptions(1, PREFETCHED_BATCHES)))
