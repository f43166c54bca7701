"""Two real processes give one's result, and a killed run an unbroken one's."""

import os
import random
import signal
import time
from pathlib import Path

import chex
import jax
import orbax.checkpoint as ocp
import pytest

from nlg_cli.main import run_command
from nlg_jax import files, hosts
from tests import made_up, made_up_pairs, processes

KILLS = int(os.environ.get("KILLS", "2"))
STEPS = 12 * KILLS + 16
COMMON = {"train.max_steps": STEPS, "train.log_every": 1, "train.checkpoint_every": 4, "decode.max_tokens": 8}
# Neither test split divides by two, and each takes more than one part.
PAPERS = {
    "argument:tiny": (made_up.splits(train=30), 39, {"decode.batch_size": 2}),
    "dialogue:tiny": (
        made_up_pairs.splits(),
        35,
        {
            "decode.batch_size": 2,
            "model.positions": 10,
            **{f"{s}.max_steps": 2 for s in ("encoder", "judge", "heads")},
        },
    ),
}


def command(config, folder, **more):
    splits, tests, own = PAPERS[config]
    for name, rows in splits.items():
        files.write_json_lines(folder.parent / f"data/{name}.jsonl", rows[:tests] if name == "test" else rows)
    settings = COMMON | own | {"data.path": folder.parent / "data"} | more
    return [f"--config={config}", f"--workdir={folder}", *(f"--config.{k}={v}" for k, v in settings.items())]


def losses(folder):
    rows = files.read_json_lines(folder / "metrics.jsonl")
    return [{key: value for key, value in row.items() if key != "examples_per_second"} for row in rows]


def logged_steps(folder):
    return (folder / "metrics.jsonl").read_text().count("\n") if (folder / "metrics.jsonl").exists() else 0


@pytest.mark.parametrize(("config", "mesh"), [("argument:tiny", "mesh.fsdp"), ("dialogue:tiny", "mesh.data")])
def test_two_processes_give_the_result_of_one_though_one_is_killed(tmp_path, config, mesh):
    run_command(command(config, one := tmp_path / "one", **{"mesh.data": 2}))
    words = command(config, two := tmp_path / "two", **{mesh: 2})

    job = processes.start_job(words, tmp_path / "log")
    processes.wait_until(lambda: logged_steps(two) >= 10, job)
    if mesh == "mesh.data":
        job[1].kill()
        assert job[0].wait(processes.TIMEOUT) != 0  # it notices, and does not hang
    else:
        job[1].terminate()  # one host's signal stops both, at the same step
        processes.finish(job, 128 + signal.SIGTERM)
        assert (two / f"checkpoints/{logged_steps(two)}").is_dir()
    assert logged_steps(two) < STEPS
    processes.finish(processes.start_job(words, tmp_path / "log"))

    for ours, theirs in zip(losses(two), losses(one), strict=True):
        # Sums are taken in another order, and a spike in the gradient magnifies that rounding.
        assert ours.pop("gradient_norm") == pytest.approx(theirs.pop("gradient_norm"), rel=5e-3)
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-5)
    assert (two / "predictions.jsonl").read_text() == (one / "predictions.jsonl").read_text()
    assert files.read_json(two / "results.json") == pytest.approx(
        files.read_json(one / "results.json"), rel=1e-4
    )
    assert "Scores" in (tmp_path / "log.0").read_text() and "Scores" not in (tmp_path / "log.1").read_text()


def test_a_mistake_that_only_the_leader_sees_stops_every_process(tmp_path):
    job = processes.start_job(
        ["--config=argument:tiny", f"--workdir={tmp_path}", "--config.data.path=/no/data"], tmp_path / "log"
    )
    processes.finish(job, 2)
    assert all("error: /no/data: no such file" in Path(process.log).read_text() for process in job)


def test_a_run_killed_at_random_moments_ends_bit_for_bit_as_an_unbroken_one(tmp_path):
    """Set KILLS for more. Every other kill lands while a checkpoint is being written."""
    whole, broken, rng = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    processes.finish([processes.start(command("argument:tiny", whole), tmp_path / "log")])
    for kill in range(KILLS):
        process = processes.start(command("argument:tiny", broken), tmp_path / "log")
        target = logged_steps(broken) + rng.randint(1, 5)
        processes.wait_until(lambda: logged_steps(broken) >= target, [process])  # noqa: B023
        if kill % 2:
            processes.wait_until(lambda: any(broken.glob("checkpoints/*tmp*")), [process])
        time.sleep(rng.uniform(0, 0.03))
        process.kill()
        processes.finish([process], -signal.SIGKILL)
    processes.finish([processes.start(command("argument:tiny", broken), tmp_path / "log")])

    weights = [
        ocp.StandardCheckpointer().restore(run / f"checkpoints/{STEPS}/params", like(run))
        for run in (whole, broken)
    ]
    chex.assert_trees_all_equal(*weights)
    assert losses(broken) == losses(whole) and [row["step"] for row in losses(whole)] == [
        *range(1, STEPS + 1)
    ]
    assert (broken / "predictions.jsonl").read_text() == (whole / "predictions.jsonl").read_text()


def like(run):
    stored = ocp.StandardCheckpointer().metadata(run / f"checkpoints/{STEPS}/params").item_metadata.tree
    return jax.tree.map(lambda x: jax.numpy.zeros(x.shape, x.dtype), stored)


@pytest.mark.parametrize(
    ("environment", "flags", "detection"),
    [
        ({}, (None, None, None), None),
        ({"SLURM_NTASKS": "8"}, (None, None, None), None),  # a batch script's own shell, with no srun
        ({"SLURM_STEP_NUM_TASKS": "8"}, (None, 1, None), None),
        ({"SLURM_STEP_NUM_TASKS": "8"}, (None, None, None), "slurm"),
    ],
)
def test_a_cluster_is_joined_only_when_there_is_one(monkeypatch, environment, flags, detection):
    calls = []
    monkeypatch.setattr("jax.distributed.initialize", lambda **options: calls.append(options))
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    hosts.connect(*flags)
    assert calls == ([{"cluster_detection_method": detection}] if detection else [])
