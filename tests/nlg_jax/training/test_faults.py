"""Signals, damage, full disks and numbers that are not finite."""

import resource
import shutil
import signal

import numpy as np
import pytest

from nlg_jax.errors import Stopped, UsageError
from nlg_jax.training import checkpoints
from nlg_jax.training.loop import train
from tests.line import Line, logged, make_config, saved_steps, slope


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    train(Line(), make_config(), folder := tmp_path_factory.mktemp("unbroken"))
    return folder


@pytest.fixture(scope="module")
def stopped_at_13(tmp_path_factory):
    """The best checkpoint is the earlier of its two."""
    with pytest.raises(KeyboardInterrupt):
        train(Line(best_slope=0.5, fail_at=13), make_config(), folder := tmp_path_factory.mktemp("stopped"))
    assert saved_steps(folder) == [5, 10]
    return folder


def final_slope(folder):
    like = {"kernel": np.zeros((1, 1), np.float32)}
    for step in saved_steps(folder)[:-1]:
        shutil.rmtree(folder / f"checkpoints/{step}")
    return checkpoints.best_parameters(folder, like)["kernel"].item()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_the_step_in_hand(tmp_path, unbroken, number):
    before = signal.getsignal(number)
    with pytest.raises(Stopped, match="saved step 13") as stop:
        train(Line(signal_at=(12, number)), make_config(), tmp_path)
    assert (stop.value.signal, signal.getsignal(number), saved_steps(tmp_path)) == (number, before, [10, 13])
    train(Line(fail_at=12), make_config(), tmp_path)  # step 13 is not asked for again
    assert slope(tmp_path) == slope(unbroken)
    assert [row["step"] for row in logged(tmp_path)] == [row["step"] for row in logged(unbroken)]


def test_a_signal_in_the_last_step_is_not_lost(tmp_path):
    with pytest.raises(Stopped, match="saved step 2"):
        train(Line(signal_at=(1, signal.SIGTERM)), make_config({"train.max_steps": 2}), tmp_path)


def test_a_run_in_which_no_step_was_finite_fails(tmp_path):
    with pytest.raises(UsageError, match="not finite at step 2"):
        train(Line(poisoned=(0, 1)), make_config({"train.max_steps": 2}), tmp_path)


def data_files(step):
    return [path for path in step.rglob("d/*") if path.is_file()]


def cut_data(step):
    for path in data_files(step / "optimiser"):
        path.write_bytes(path.read_bytes()[:9])


def swap_weights(step):
    shutil.rmtree(step / "params")
    shutil.copytree(step.with_name("5") / "params", step / "params")


DAMAGE = {
    "cut data": cut_data,
    "no weights": lambda step: shutil.rmtree(step / "params"),
    "other weights, which only the checksum shows": swap_weights,
    "cut facts": lambda step: (step / "metrics/metrics").write_text("{"),
    "cut structure": lambda step: (step / "params/_METADATA").write_text("{"),
    "an empty folder": lambda step: (shutil.rmtree(step), step.mkdir()),
    "half written": lambda step: step.rename(f"{step}.orbax-checkpoint-tmp"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_passed_over_with_a_notice(tmp_path, stopped_at_13, unbroken, damage, caplog):
    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    DAMAGE[damage](folder / "checkpoints/10")
    train(Line(fail_at=4), make_config(), folder)  # goes on from step 5, not from the start
    assert "Passing over" in caplog.text and "checkpoints/10" in caplog.text
    assert damage == "half written" or list(folder.glob("checkpoints/10.damaged*"))
    assert final_slope(folder) == final_slope(shutil.copytree(unbroken, tmp_path / "unbroken"))
    assert [row["step"] for row in logged(folder)] == [row["step"] for row in logged(unbroken)]


def test_a_damaged_best_checkpoint_gives_way_to_the_next(tmp_path, stopped_at_13, caplog):
    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints/5/params")
    assert slope(folder) > slope(stopped_at_13) and "checkpoints/5, which is damaged" in caplog.text
    shutil.rmtree(folder / "checkpoints/10/params")
    with pytest.raises(UsageError, match="no checkpoint that can be read"):
        slope(folder)


def test_a_damaged_best_checkpoint_does_not_push_out_a_whole_one(tmp_path, stopped_at_13):
    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints/5/params")
    train(Line(best_slope=0.5), make_config(), folder)
    assert saved_steps(folder) == [10, 30]


@pytest.mark.parametrize("error", [ValueError("UNAVAILABLE: try again"), OSError(5, "UNAVAILABLE disk")])
def test_a_network_fault_is_not_taken_for_damage(tmp_path, stopped_at_13, monkeypatch, error):
    def unavailable(*_, **__):
        raise error

    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    monkeypatch.setattr(checkpoints.ocp.StandardCheckpointHandler, "restore", unavailable)
    with pytest.raises(OSError, match="UNAVAILABLE"):
        train(Line(), make_config(), folder)
    assert logged(folder) == logged(stopped_at_13)


def test_a_save_that_finds_no_room_fails_the_run_and_leaves_the_last_whole(
    tmp_path, stopped_at_13, unbroken, monkeypatch
):
    folder, limits = (
        shutil.copytree(stopped_at_13, tmp_path / "run"),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    save = checkpoints.Checkpoints.save

    def save_on_a_full_disk(self, *arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, limits[1]))
        try:
            save(self, *arguments)
            self.finish_saving()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"cannot save in .* too large"):
        patch.setattr(checkpoints.Checkpoints, "save", save_on_a_full_disk)
        train(Line(), make_config(), folder)
    train(Line(fail_at=9), make_config(), folder)
    assert final_slope(folder) == final_slope(shutil.copytree(unbroken, tmp_path / "unbroken"))


def test_the_last_save_failing_in_the_background_fails_the_run(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left")

    monkeypatch.setattr(checkpoints.ocp.StandardCheckpointHandler, "finalize", full_disk)
    with pytest.raises(OSError, match="No space left"):
        train(Line(), make_config({"train.max_steps": 2}), tmp_path)


def test_a_step_that_is_not_finite_changes_nothing_and_is_counted(tmp_path, stopped_at_13, caplog):
    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    with pytest.raises(Stopped):
        train(Line(poisoned=(10, 11), signal_at=(11, signal.SIGTERM)), make_config(), folder)
    assert saved_steps(folder)[-1] == 12 and logged(folder)[-1]["skipped_steps"] == 2
    assert final_slope(folder) == final_slope(shutil.copytree(stopped_at_13, tmp_path / "before"))
    assert "Step 11 is skipped" in caplog.text


@pytest.mark.parametrize(
    ("line", "values", "step"),
    [
        (Line(best_slope=np.nan), {}, 15),
        (Line(poisoned=range(10, 30)), {"train.checkpoint_every": 99}, 20),
    ],
)
def test_a_run_that_stays_not_finite_stops_and_keeps_its_good_checkpoints(
    tmp_path, stopped_at_13, line, values, step
):
    folder = shutil.copytree(stopped_at_13, tmp_path / "run")
    with pytest.raises(UsageError, match=f"not finite at step {step}"):
        train(line, make_config(values), folder)
    assert saved_steps(folder) == [5, 10]
