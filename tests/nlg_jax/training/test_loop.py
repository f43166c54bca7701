"""The train loop, on a line fitted to points."""

import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest
from flax import nnx
from ml_collections import ConfigDict

from nlg_jax import files, settings
from nlg_jax.errors import UsageError
from nlg_jax.training.checkpoints import best_parameters, open_checkpoints
from nlg_jax.training.loop import train
from nlg_jax.training.mesh import make_mesh
from nlg_jax.training.optimiser import make_optimiser, make_schedule
from nlg_jax.training.step import parameters
from nlg_jax.training.trainable import Term


class Line:
    """Training pulls the slope from 0 to 2. Validation wants `best_slope`."""

    train_size = 20

    def __init__(self, best_slope=2.0, fail_at=None):
        self.best_slope, self.fail_at = best_slope, fail_at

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
            yield self.points(plan, step, 2.0)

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
    device = jax.sharding.SingleDeviceSharding(jax.devices()[0])
    return best_parameters(folder, parameters(Line().build()), device)["kernel"].item()


def logged(folder):
    return [row | {"examples_per_second": None} for row in files.read_json_lines(folder / "metrics.jsonl")]


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    train(Line(), make_config(), tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(Line(fail_at=13), make_config(), tmp_path / "broken")
    with (tmp_path / "broken/metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    half_written = tmp_path / "broken/checkpoints/15.orbax-checkpoint-tmp"
    shutil.copytree(tmp_path / "broken/checkpoints/10", half_written, ignore=shutil.ignore_patterns("params"))
    train(Line(), make_config(), tmp_path / "broken")
    assert logged(tmp_path / "broken") == logged(tmp_path / "whole")
    assert slope(tmp_path / "broken") == slope(tmp_path / "whole") == pytest.approx(2, abs=0.3)
    last = logged(tmp_path / "whole")[-1]
    assert (last["step"], last["loss"]) == (30, pytest.approx(last["squared_loss"] / 2))
    assert any((tmp_path / "whole/tensorboard").iterdir())
    train(Line(fail_at=0), make_config(), tmp_path / "whole")  # finished, so it asks for no batch


def test_the_best_checkpoint_is_kept_beside_the_latest_and_can_start_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path.relative_to(tmp_path) / "run"
    train(Line(best_slope=0.5), make_config({"mesh.data": 8}), folder)
    with open_checkpoints(folder, read_only=True) as manager:
        assert sorted(manager.all_steps()) == [5, 30]
    assert slope(folder) == pytest.approx(0.5, abs=0.2)
    train(Line(), make_config({"train.start_from": "run", "train.learning_rate": 0.0}), tmp_path / "next")
    assert slope(tmp_path / "next") == slope(folder)


def test_a_run_goes_on_with_another_number_of_devices(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(Line(fail_at=13), make_config({"mesh.data": 8}), tmp_path)
    train(Line(), make_config({"mesh.data": 2}), tmp_path)
    assert [row["step"] for row in logged(tmp_path)] == sorted({*range(4, 31, 4), *range(5, 31, 5)})
    assert slope(tmp_path) == pytest.approx(2, abs=0.3)


def test_by_default_each_epoch_is_validated(tmp_path):
    train(Line(), make_config({"train.checkpoint_every": None, "train.max_steps": 7}), tmp_path)
    assert [row["step"] for row in logged(tmp_path) if "validation_loss" in row] == [3, 6, 7]


def test_a_save_that_fails_in_the_background_fails_the_run(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left")

    monkeypatch.setattr(ocp.StandardCheckpointHandler, "finalize", full_disk)
    with pytest.raises(OSError, match="No space left"):
        train(Line(), make_config({"train.max_steps": 2}), tmp_path)


def test_a_loss_that_is_not_finite_is_never_saved(tmp_path):
    with pytest.raises(UsageError, match="not finite at step 5"):
        train(Line(best_slope=np.nan), make_config(), tmp_path)
    with pytest.raises(UsageError, match="no checkpoint"):
        slope(tmp_path)


def test_a_mesh_that_does_not_fit_says_what_would():
    with pytest.raises(UsageError, match=r"mesh.data can be 1, 2, 3, 6$"):
        make_mesh(-1, batch_size=6)


@pytest.mark.parametrize(
    ("warmup", "steps", "peak_at"), [(None, 10_000, 500), (None, 50, 5), (20, 100, 20), (0, 9, 0)]
)
def test_the_rate_rises_then_falls_and_is_never_zero(warmup, steps, peak_at):
    rates = make_schedule(2.0, warmup, steps)(np.arange(steps))
    assert (rates.argmax(), rates.max()) == (peak_at, 2.0)
    assert rates.min() > 0
    assert rates[-1] == pytest.approx(2 / (steps - peak_at), rel=1e-2)


def test_only_matrices_decay_and_new_layers_learn_faster():
    params = {"old": {"kernel": jnp.ones((1, 1)), "bias": jnp.ones(1)}, "new": {"bias": jnp.ones(1)}}
    optimiser = make_optimiser(0.1, 0.5, lambda name: name == "new.bias", new_layer_boost=10)
    updates, _ = optimiser.update(params, optimiser.init(params), params)
    expected = {
        "old": {"kernel": np.array([[-0.15]]), "bias": np.array([-0.1])},
        "new": {"bias": np.array([-1.0])},
    }
    chex.assert_trees_all_close(updates, expected, rtol=1e-4)
