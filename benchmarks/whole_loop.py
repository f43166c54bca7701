"""The real train loop, with its batching and logs, beside its own step on ready batches."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from benchmarks.machine import jax_name
from benchmarks.timing import Result
from benchmarks.training import Training, bare_steps
from benchmarks.workload import random_weights
from input_pipeline.batches import Batches
from nlg_jax import files
from nlg_jax.training import loop
from nlg_jax.training.step import parameters
from nlg_jax.training.trainable import Plan, Terms, Trainable


class _Drawn(Batches, Trainable):
    def __init__(self, training: Training, model: nnx.Module, examples: int) -> None:
        self._training, self._model = training, model
        self.asked_at: list[float] = []  # when the loop took each batch
        super().__init__(training.layout, range(examples), [0], 0, lambda _, rng: training.draw_row(rng))

    def build(self) -> nnx.Module:
        return random_weights(self._model)

    def train_batches(self, plan: Any, start: int) -> Iterator[Any]:
        for batch in super().train_batches(plan, start):
            self.asked_at.append(time.perf_counter())
            yield batch

    def is_new(self, parameter: str) -> bool:
        return False

    def loss(self, model: Any, batch: Any, key: Array | None) -> Terms:
        return self._training.loss(model, batch, key)


def time_loop(training: Training, window: int, repeats: int, dtype: str) -> Result:
    """A repeat is one line of the log, `window` steps. The first line pays for compiling, and is left out."""
    size, total = training.train.batch_size, window * (repeats + 1) + 1
    model, steps = bare_steps(training, dtype)
    trainable = _Drawn(training, model, total * size)
    train = training.train.to_dict() | {"max_steps": total, "log_every": window, "checkpoint_every": total}
    with tempfile.TemporaryDirectory() as folder:
        loop.train(trainable, ConfigDict({"seed": 0, "train": train, "mesh": {}}), files.to_path(folder))
    whole = (window * size / np.diff(trainable.asked_at[window::window])).tolist()
    state = steps.start(parameters(trainable.build()))

    def bare(batches: Sequence[Any]) -> float:
        nonlocal state
        began = time.perf_counter()
        for batch in batches:
            state, _ = steps.train(state, batch, np.int32(1))
        jax.block_until_ready(state)
        return len(batches) * size / (time.perf_counter() - began)

    batches = list(trainable.train_batches(Plan(total, size, 1), 0))
    rates = {
        jax_name(dtype): whole,
        f"Bare {dtype} step": [bare(batches[at : at + window]) for at in range(0, total - 1, window)][1:],
    }
    work = f"The whole loop for {training.name}, batch {size}"
    note = (
        f"{work}: timed before the bare step, not in turns, and between validations. "
        f"At its rate, 18 epochs of 42,500 examples take {18 * 42_500 / np.median(whole) / 60:,.0f} minutes."
    )
    return Result(work, "examples/s", rates, notes=(note,))
