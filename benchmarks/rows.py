"""The rows of the table, one method for each."""

import argparse
import functools
from collections.abc import Iterator, Sequence

from benchmarks.machine import Peer
from benchmarks.pair_workload import PairWorkload
from benchmarks.planet_training import planet_training
from benchmarks.sampling import time_sampling
from benchmarks.timing import Result
from benchmarks.training import time_training
from benchmarks.transsent_generation import time_transfer
from benchmarks.transsent_training import marker_training, transsent_training
from benchmarks.workload import Workload

SHORT_STEPS_FACTOR = 3  # TransSent's steps are brief, so a repeat has more of them


class Rows:
    def __init__(self, options: argparse.Namespace, peers: Sequence[Peer]) -> None:
        self._options, self._race = options, (options.repeats, peers)
        self.descriptions: list[str] = []

    def planet(self, system: str = "planet") -> Iterator[Result]:
        for size in self._options.train_batch:
            yield time_training(planet_training(self._texts, system, size), self._options.steps, *self._race)

    def no_cl(self) -> Iterator[Result]:
        return self.planet("no_cl")

    def sample(self) -> Iterator[Result]:
        for size in self._options.sample_batch:
            yield time_sampling(self._texts, size, self._options.batches, self._options.tokens, *self._race)

    def marker(self) -> Iterator[Result]:
        yield time_training(
            marker_training(self._pairs), SHORT_STEPS_FACTOR * self._options.steps, *self._race
        )

    def transsent(self) -> Iterator[Result]:
        yield time_training(
            transsent_training(self._pairs), SHORT_STEPS_FACTOR * self._options.steps, *self._race
        )

    def transfer(self) -> Iterator[Result]:
        for count in self._options.tails:
            yield time_transfer(self._pairs, count, *self._race)

    @functools.cached_property
    def _texts(self) -> Workload:
        workload = Workload.make(self._options.data, self._options.tiny)
        self.descriptions.append(f"{workload.description}.")
        return workload

    @functools.cached_property
    def _pairs(self) -> PairWorkload:
        workload = PairWorkload.make(self._options.pairs, self._options.tiny)
        self.descriptions.append(f"{workload.description}.")
        return workload
