"""A line fitted to points: the smallest thing that the train loop can train."""

import signal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from ml_collections import ConfigDict

from nlg_jax import files, settings
from nlg_jax.training.checkpoints import best_parameters
from nlg_jax.training.step import parameters
from nlg_jax.training.trainable import Term, Trainable


class Line(Trainable):
    """Training pulls the slope from 0 to 2. Validation wants `best_slope`."""

    train_size = 20

    def __init__(self, best_slope=2.0, fail_at=None, signal_at=None, poisoned=()):
        self.best_slope, self.fail_at, self.signal_at, self.poisoned = (
            best_slope,
            fail_at,
            signal_at,
            poisoned,
        )

    def build(self):
        return nnx.Linear(1, 1, use_bias=False, kernel_init=nnx.initializers.zeros, rngs=nnx.Rngs(0))

    def loss(self, model, batch, key):
        x, y = batch
        noise = 0 if key is None else 0.1 * jax.random.normal(key)
        return {"squared": Term(jnp.sum((model(x) - y + noise) ** 2), jnp.array(len(x)), 0.5)}

    def is_new(self, parameter):
        return False

    def points(self, plan, seed, slope):
        x = np.random.default_rng(seed).normal(size=(plan.shards, plan.batch_size // plan.shards, 1))
        return x, slope * x

    def train_batches(self, plan, start):
        for step in range(start, plan.steps):
            if step == self.fail_at:
                raise KeyboardInterrupt
            if self.signal_at and step == self.signal_at[0]:
                signal.raise_signal(self.signal_at[1])
            yield self.points(plan, step, np.nan if step in self.poisoned else 2.0)

    def validation_batches(self, plan):
        yield self.points(plan, 999, self.best_slope)


def make_config(values=()):
    config = ConfigDict(
        {"seed": 0, **settings.training_settings(epochs=12, batch_size=8, learning_rate=0.15)}
    )
    settings.update(
        config, {"train.log_every": 4, "train.checkpoint_every": 5, "mesh.data": 1, **dict(values)}
    )
    return config


def slope(folder):
    return best_parameters(folder, parameters(Line().build()))["kernel"].item()


def logged(folder):
    return [row | {"examples_per_second": None} for row in files.read_json_lines(folder / "metrics.jsonl")]


def saved_steps(folder):
    return sorted(int(path.name) for path in (folder / "checkpoints").glob("*") if path.name.isdecimal())
