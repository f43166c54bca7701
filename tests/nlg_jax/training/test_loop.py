"""The train loop, on a line fitted to points."""

import shutil

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nlg_jax import files
from nlg_jax.training import utilisation
from nlg_jax.training.loop import train
from nlg_jax.training.optimiser import make_optimiser, make_schedule
from tests.line import Line, logged, make_config, saved_steps, slope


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
    assert saved_steps(folder) == [5, 30]
    assert slope(folder) == pytest.approx(0.5, abs=0.2)
    train(Line(), make_config({"train.start_from": "run", "train.learning_rate": 0.0}), tmp_path / "next")
    assert slope(tmp_path / "next") == slope(folder)


def test_patience_ends_a_run_that_has_stopped_improving(tmp_path):
    patient = type("Patient", (Line,), {"patience": 2})
    for _ in range(2):  # and it stays ended
        train(patient(best_slope=0.5), make_config(), tmp_path / "stalled")
        assert saved_steps(tmp_path / "stalled") == [5, 15]
    train(patient(best_slope=9.0), make_config(), tmp_path / "improving")
    assert saved_steps(tmp_path / "improving")[-1] == 30


@pytest.mark.parametrize("devices", [2, 1])
def test_a_run_goes_on_with_another_number_of_devices(tmp_path, devices):
    with pytest.raises(KeyboardInterrupt):
        train(Line(fail_at=13), make_config({"mesh.data": 8}), tmp_path)
    train(Line(), make_config({"mesh.data": devices}), tmp_path)
    assert [row["step"] for row in logged(tmp_path)] == sorted({*range(4, 31, 4), *range(5, 31, 5)})
    assert slope(tmp_path) == pytest.approx(2, abs=0.3)


def test_by_default_each_epoch_is_validated(tmp_path):
    train(Line(), make_config({"train.checkpoint_every": None, "train.max_steps": 7}), tmp_path)
    assert [row["step"] for row in logged(tmp_path) if "validation_loss" in row] == [3, 6, 7]


def test_a_profile_is_captured_on_request(tmp_path):
    train(Line(), make_config({"train.max_steps": 4, "train.profile": True}), tmp_path)
    assert list((tmp_path / "profile").rglob("*.xplane.pb"))


def test_utilisation_is_logged_on_a_known_chip(tmp_path, monkeypatch):
    monkeypatch.setitem(utilisation.PEAK_TERAFLOPS, "cpu", 1e-6)
    train(Line(), make_config({"train.max_steps": 4, "mesh.data": 2}), tmp_path)
    (row,) = files.read_json_lines(tmp_path / "metrics.jsonl")
    flops_per_second = (
        3 * 2 * row["examples_per_second"]
    )  # one multiplication and one addition, in three passes
    assert row["model_flop_utilisation"] == pytest.approx(100 * flops_per_second / 2e6)


def test_products_in_a_loop_count_each_time():
    program = jax.make_jaxpr(lambda x, w: jax.lax.map(lambda row: row @ w, x))(
        np.ones((7, 2, 3)), np.ones((3, 5))
    )
    assert utilisation.product_flops(program.jaxpr) == 7 * 2 * 2 * 3 * 5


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
