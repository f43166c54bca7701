"""The rows of the table, one method for each."""

import argparse
import functools
from collections.abc import Iterator
from importlib.util import find_spec

from benchmarks import commands
from benchmarks.machine import Field
from benchmarks.options import SIDES
from benchmarks.pair_workload import PairWorkload
from benchmarks.planet_training import planet_training
from benchmarks.sampling import time_sampling
from benchmarks.scoring import time_coherence, time_judge, time_masks, time_perplexity
from benchmarks.steering import time_steering
from benchmarks.timing import Result
from benchmarks.training import time_training
from benchmarks.transsent_generation import time_transfer
from benchmarks.transsent_training import marker_training, transsent_training
from benchmarks.workload import Workload

SHORT_STEPS_FACTOR = 3  # TransSent's steps are brief, so a repeat has more of them
PAIRS_PER_TEXT = 16


class Rows:
    """Those that need more than JAX, transformers and PyTorch import it when they run."""

    def __init__(self, options: argparse.Namespace, field: Field) -> None:
        self._options, self._field = options, field
        self.descriptions: list[str] = []

    def planet(self, system: str = "planet") -> Iterator[Result]:
        for size in self._options.train_batch:
            yield time_training(planet_training(self._texts, system, size), self._options.steps, self._field)

    def no_cl(self) -> Iterator[Result]:
        return self.planet("no_cl")

    def sample(self) -> Iterator[Result]:
        for size in self._options.sample_batch:
            yield time_sampling(self._texts, size, self._options.batches, self._options.tokens, self._field)

    def steering(self) -> Iterator[Result]:
        for size in self._options.sample_batch:
            yield from time_steering(self._texts, size, self._options.tokens, self._field)

    def marker(self) -> Iterator[Result]:
        yield time_training(marker_training(self._pairs), self._short_steps, self._field)

    def transsent(self) -> Iterator[Result]:
        yield time_training(transsent_training(self._pairs), self._short_steps, self._field)

    def transfer(self) -> Iterator[Result]:
        for count in self._options.tails:
            yield time_transfer(self._pairs, count, self._field)

    def mask(self) -> Iterator[Result]:
        yield time_masks(self._texts, self._options.texts, self._field)

    def judge(self) -> Iterator[Result]:
        yield time_judge(self._pairs, PAIRS_PER_TEXT * self._options.texts, self._field)

    def coherence(self) -> Iterator[Result]:
        yield time_coherence(self._texts, self._options.texts, self._field, self._options.tiny)

    def perplexity(self) -> Iterator[Result]:
        yield time_perplexity(self._texts, self._options.texts, self._field, self._options.tiny)

    def loop(self) -> Iterator[Result]:
        if not all(map(find_spec, ("grain", "tensorboardX"))):
            self.descriptions.append("The whole loop was not timed: it needs grain and tensorboardX.")
            return
        from benchmarks.whole_loop import time_loop

        options, timing = self._options, (self._field.repeats, self._field.dtypes[0])
        system = "no_cl" if self._field.peers[0].device == "cpu" else "planet"
        yield time_loop(planet_training(self._texts, system, options.train_batch[0]), options.steps, *timing)
        yield time_loop(transsent_training(self._pairs), SHORT_STEPS_FACTOR * self._short_steps, *timing)

    def generate(self) -> Iterator[Result]:
        return commands.time_generate(self._texts, self._field.repeats)

    def evaluate(self) -> Iterator[Result]:
        return commands.time_evaluate(self._texts, self._options.predictions, self._field.repeats)

    def memory(self) -> Iterator[Result]:
        """Each side does a row in a process of its own, which loads both libraries."""
        options, dtype = self._options, self._field.dtypes[0]
        shared = [
            "--repeats=1",
            "--batches=1",
            f"--dtypes={dtype}",
            f"--tokens={options.tokens}",
            *["--tiny"] * options.tiny,
        ]
        shared += [f"--data={options.data}"] if options.data else []
        train, sample = options.train_batch[0], options.sample_batch[-1]
        for work, flags in {
            f"training `planet`, batch {train}": ["--rows=planet", f"--train-batch={train}"],
            f"sampling, batch {sample}": ["--rows=sample", f"--sample-batch={sample}"],
        }.items():
            peaks = {
                f"{side} {dtype}": [
                    commands.run_python("-m", "benchmarks", *shared, *flags, f"--only={side}").gigabytes
                ]
                for side in SIDES
            }
            yield Result(f"Peak host memory, {work}", "GB", peaks, less_is_better=True)

    @property
    def _short_steps(self) -> int:
        return SHORT_STEPS_FACTOR * self._options.steps

    @functools.cached_property
    def _texts(self) -> Workload:
        workload = Workload.make(self._options.data, self._options.tiny).keeping(self._options.inputs)
        self.descriptions.append(f"{workload.description}.")
        return workload

    @functools.cached_property
    def _pairs(self) -> PairWorkload:
        workload = PairWorkload.make(self._options.pairs, self._options.tiny)
        self.descriptions.append(f"{workload.description}.")
        return workload
