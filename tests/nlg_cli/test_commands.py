"""The commands, as a user calls them, round one tiny run."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import planet_jax
from nlg_cli.main import run_command
from nlg_jax import files, run_folder
from tests import made_up

SETTINGS = ["--config.train.max_steps=4", "--config.decode.max_tokens=12", "--config.decode.repeats", "2"]


def write_data(folder):
    for name, rows in made_up.splits(train=30).items():
        files.write_json_lines(folder / f"{name}.jsonl", [row | {"note": "mine"} for row in rows])
    return folder


def train(data, folder, *more):
    run_command(
        ["--config=argument:tiny", f"--workdir={folder}", f"--config.data.path={data}", *SETTINGS, *more]
    )


def failure(capsys, command, *arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err.splitlines()[-1]


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(data, folder)
    return folder


def test_a_run_writes_its_files(run, data):
    records, rows = (
        files.read_json_lines(data / "test.jsonl"),
        files.read_json_lines(run / "predictions.jsonl"),
    )
    assert [{key: row[key] for key in records[0]} for row in rows] == records
    assert all(row["prediction"] == " ".join(s["text"] for s in row["sentences"]) for row in rows)
    (metrics,) = files.read_json_lines(run / "metrics.jsonl")
    terms = metrics["generation_loss"] + 0.2 * metrics["bow_loss"] + 0.2 * metrics["contrastive_loss"]
    assert (metrics["step"], metrics["loss"]) == (4, pytest.approx(terms))
    assert records[0]["statement"] in (run / "report.html").read_text()


def test_results_are_the_mean_of_what_evaluate_gives_for_each_decode(run, tmp_path):
    each = []
    for name in ("predictions.jsonl", "predictions.2.jsonl"):
        run_command(
            ["evaluate", f"--input={run / name}", f"--output={tmp_path}/scores.json", f"--workdir={run}"]
        )
        each.append(files.read_json(tmp_path / "scores.json"))
    assert each[0] != each[1] and "ppl" in each[0]
    mean = {key: (each[0][key] + each[1][key]) / 2 for key in each[0]}
    assert files.read_json(run / "results.json") == pytest.approx(mean)


def test_generate_and_load_repeat_the_run_after_it_is_moved(run, tmp_path, capsys):
    moved = shutil.copytree(run, tmp_path / "moved", ignore=shutil.ignore_patterns("cache"))
    rows = files.read_json_lines(run / "predictions.jsonl")
    bare = [{"statement": row["statement"], "keyphrases": row["keyphrases"]} for row in rows]
    files.write_json_lines(tmp_path / "in.jsonl", bare)
    run_command(
        ["generate", f"--workdir={moved}", f"--input={tmp_path}/in.jsonl", f"--output={tmp_path}/out"]
    )
    assert [row["sentences"] for row in files.read_json_lines(tmp_path / "out")] == [
        r["sentences"] for r in rows
    ]

    phrases = [f"--keyphrase={phrase}" for phrase in bare[3]["keyphrases"]]
    capsys.readouterr()
    run_command(["generate", f"--workdir={moved}", f"--statement={bare[3]['statement']}", *phrases])
    assert (
        capsys.readouterr().out.strip()
        == rows[3]["prediction"]
        == planet_jax.load(moved).generate(**bare[3]).text
    )

    run_command(
        ["generate", f"--workdir={moved}", f"--input={tmp_path}/in.jsonl", "--config.decode.max_tokens=1"]
    )
    assert {len(json.loads(line)["prediction"].split()) for line in capsys.readouterr().out.splitlines()} <= {
        0,
        1,
    }


def test_a_finished_run_is_left_alone(run, data, capsys):
    before = contents(run)
    train(data, run, "--config.mesh.data=2", "--config.train.log_every=1")
    assert "seed is 0 there and 1 here" in failure(capsys, train, data, run, "--config.seed=1")
    command = ["generate", f"--workdir={run}", "--statement=Cats", f"--output={run}/predictions.jsonl"]
    assert "a run's own files" in failure(capsys, run_command, command)
    assert contents(run) == before


def test_an_output_follows_links_and_never_replaces_the_input_or_a_pipe(run, tmp_path, capsys):
    source = shutil.copy(run / "predictions.jsonl", tmp_path / "x.2.jsonl")
    (tmp_path / "link").symlink_to(tmp_path / "scores.json")
    run_command(["evaluate", f"--input={source}", f"--output={tmp_path}/link"])
    assert "bleu2" in files.read_json(tmp_path / "scores.json")
    os.mkfifo(tmp_path / "pipe")
    assert "a pipe" in failure(
        capsys, run_command, ["evaluate", f"--input={source}", f"--output={tmp_path}/pipe"]
    )
    command = ["generate", f"--workdir={run}", f"--input={source}", f"--output={tmp_path}/x.jsonl"]
    assert "also the input" in failure(capsys, run_command, [*command, "--config.decode.repeats=2"])


def test_an_unfinished_run_is_finished_by_one_process_at_a_time(run, data, tmp_path, capsys):
    copy = shutil.copytree(
        run, tmp_path / "run", ignore=shutil.ignore_patterns("predictions.2.*", "report.*")
    )
    with run_folder.locked(copy):
        assert "another process" in failure(capsys, train, data, copy)
    train(data, copy)
    assert (copy / "predictions.2.jsonl").read_text() == (run / "predictions.2.jsonl").read_text()
    assert (copy / "report.html").exists()


def test_changed_data_is_noticed_and_moved_data_is_not(run, tmp_path, capsys):
    data = write_data(tmp_path)
    train(data, run)
    (data / "train.jsonl").write_text((data / "train.jsonl").read_text().replace("mice", "rats"))
    assert "different data" in failure(capsys, train, data, run)


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ('{"statement": "a", "keyphrases": []}', ["line 21", "target"]),
        ('{"statement": ', ["line 21", "JSON"]),
    ],
)
def test_bad_data_stops_before_training(tmp_path, capsys, line, causes):
    data = write_data(tmp_path / "data")
    with (data / "validation.jsonl").open("a") as file:
        file.write(line + "\n")
    message = failure(capsys, train, data, tmp_path / "run")
    assert all(cause in message for cause in ["validation.jsonl", *causes])
    assert not (tmp_path / "run/config.json").exists()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("decode.max_tokens=5000", "at most 1022"),
        ("mesh.data=3", "can be 1, 2, 4, 8"),
        ("model.pretrained=/no/such/folder", "/no/such/folder is not a folder"),
        ("train.start_from=/no/such/run", "/no/such/run is not a run"),
        ("data.path=/no/such/data", "/no/such/data"),
    ],
)
def test_a_setting_that_cannot_work_leaves_the_folder_free(data, tmp_path, capsys, setting, cause):
    assert cause in failure(capsys, train, data, tmp_path, f"--config.{setting}")
    assert not (tmp_path / "config.json").exists()


def test_a_mistake_gets_one_line_from_the_real_program_before_jax_loads(tmp_path):
    main = Path(__file__).parents[2] / "main.py"
    command = [sys.executable, "-X", "importtime", main, "--config=opinion", "--workdir=w", "--config.sed=1"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    lines = done.stderr.splitlines()
    assert [line for line in lines if not line.startswith("import time")] == [
        "error: the config has no key sed; did you mean seed?"
    ]
    assert done.returncode == 2
    assert not any(line.endswith(" jax") for line in lines)
