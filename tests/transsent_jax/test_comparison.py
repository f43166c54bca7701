"""All the systems of each config on the made-up task, and each baseline's own mechanism."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import transsent_jax
from nlg_cli.main import run_command
from nlg_jax import files
from nlg_jax.errors import UsageError
from tests import made_up_pairs
from transsent_jax.baselines import leakgan

SETTINGS = {
    "mesh.data": 1,
    "model.positions": 10,
    "decode.max_tokens": 10,
    "train.max_steps": 200,
    "train.batch_size": 32,
    "train.checkpoint_every": 200,
    "encoder.max_steps": 1,
    "judge.max_steps": 1,
    "heads.max_steps": 200,
    "heads.batch_size": 32,
    "heads.learning_rate": 1e-2,
    "heads.latent": 8,
    "heads.free_nats": 2,
    "heads.word_dropout": 0,
    "adversarial.batch_size": 8,
    "fluent.max_steps": 1,
    "fluent.vector_epochs": 20,  # so that it shares TransSent's stage
    "scoring.language_model": "",
}
SYSTEMS = {
    "transfer": ["transsent", "printed_loss", "fluent", "seq2seq", "phvm"],
    "free_text": ["transsent", "printed_loss", "fluent", "seq2seq", "vae", "leakgan"],
    "dialogue": ["transsent", "printed_loss", "fluent", "phvm", "cvae"],
}


def flags(base):
    return [f"--config.{key}={value}" for key, value in (SETTINGS | {"data.path": base / "data"}).items()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("comparisons")
    for name, rows in made_up_pairs.splits(train=3200).items():
        files.write_json_lines(base / f"data/{name}.jsonl", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("input_pipeline.packing.MAX_RUNGS", 1)  # compiling costs more than these steps
        for task in SYSTEMS:
            reused = [f"--reuse={run}" for run in base.glob("*/runs/*")]
            run_command(
                ["compare", f"--config={task}:tiny", f"--workdir={base / task}", *flags(base), *reused]
            )
    return base


def predictions(folder, task, system):
    return files.read_json_lines(folder / task / f"predictions/{system}.jsonl")


def fits_its_marker(row):
    shapes = (
        made_up_pairs.TAILS[row["generated_marker"]].format(noun).lower() for noun in made_up_pairs.NOUNS
    )
    return row["prediction"].lower() in shapes


@pytest.mark.parametrize("task", SYSTEMS)
def test_each_task_has_the_papers_systems(folder, task):
    scores = files.read_json(folder / task / "comparison.json")
    assert list(scores) == SYSTEMS[task] and all(
        {"acc_separate", "acc_constant_tails"} <= own.keys() for own in scores.values()
    )
    assert f"Table {4 if task == 'dialogue' else 3}" in (folder / task / "comparison.tex").read_text()


@pytest.mark.parametrize("system", ["seq2seq", "phvm"])
def test_a_tail_follows_from_the_head_and_the_marker(folder, system):
    rows = predictions(folder, "transfer", system)
    assert np.mean([row["prediction"].lower() == row["tail"].lower() for row in rows]) > 0.8
    results = files.read_json(folder / f"transfer/runs/{system}-0/results.json")
    assert results["tail_loss_shuffled"] > 2 * results["tail_loss"]


def test_phvms_latents_change_its_tails(folder):
    writer = transsent_jax.load(folder / "transfer/runs/phvm-0")
    before = writer.generate_all(rows := predictions(folder, "transfer", "phvm"))
    writer.model.plan_latent.prior.bias[...] += 9
    assert writer.generate_all(rows) != before


@pytest.mark.parametrize(("task", "system"), [("free_text", "seq2seq"), ("dialogue", "phvm")])
def test_those_that_write_tails_get_transsents_heads(folder, task, system):
    ours, theirs = (
        [row["generated_head"] for row in predictions(folder, task, name)] for name in ("transsent", system)
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("task", "system"), [("free_text", "vae"), ("free_text", "leakgan"), ("dialogue", "cvae")]
)
def test_whole_sentences_differ_and_fit_their_markers(folder, task, system):
    rows = predictions(folder, task, system)
    assert (
        np.mean(list(map(fits_its_marker, rows))) > 0.7 and len({row["generated_head"] for row in rows}) > 4
    )
    with pytest.raises(UsageError, match="takes no head"):
        transsent_jax.load(folder / task / f"runs/{system}-0").generate("We left", "but")


def test_the_cvae_replies_to_its_context(folder):
    assert (
        np.mean(
            [
                row["head"].split()[3] in row["generated_head"]
                for row in predictions(folder, "dialogue", "cvae")
            ]
        )
        > 0.7
    )


def test_leaked_features_reach_leakgans_text(folder):
    writer = transsent_jax.load(run := folder / "free_text/runs/leakgan-0")
    before = writer.write(35)
    table = writer.model.discriminator.tokens.embedding
    table[...] = jax.random.normal(jax.random.key(0), table.shape)
    assert writer.write(35) != before
    assert "adversarial_worker_loss" in files.read_json_lines(run / "metrics.jsonl")[-1]


def test_leakgans_rewards_on_a_worked_example():
    """The features move along x for four steps and then rest. The first row's goals point that way."""
    features = np.minimum(np.arange(8), 4)[:, None, None] * np.array([[1.0, 0.0]] * 2)
    goals = np.tile(np.eye(2), (8, 1, 1))
    trace = leakgan.Trace(None, jnp.asarray(features), jnp.asarray(goals), None)
    np.testing.assert_allclose(
        leakgan.goal_agreement(trace).T, [[1, 1, 1, 1, 0, 0, 0, 0], [0] * 8], atol=1e-4
    )
    np.testing.assert_allclose(
        leakgan.intrinsic_reward(trace).T, [[1, 1, 1, 1, 0.75, 0.5, 0.25, 0], [0] * 8], atol=1e-4
    )


def test_an_outside_file_needs_its_heads_and_is_then_scored_and_joined_like_ours(folder, tmp_path, capsys):
    copy, rows = (
        shutil.copytree(folder / "free_text", tmp_path / "copy"),
        predictions(folder, "free_text", "vae"),
    )
    command = ["compare", "--config=free_text:tiny", f"--workdir={copy}", "--systems=vae", *flags(folder)]
    files.write_json_lines(tmp_path / "mine.jsonl", [{"prediction": row["prediction"]} for row in rows])
    with pytest.raises(SystemExit):
        run_command([*command, f"--predictions=mine={tmp_path}/mine.jsonl"])
    assert "'generated_head' is missing" in capsys.readouterr().err
    files.write_json_lines(tmp_path / "mine.jsonl", [row | {"sentence": None} for row in rows])
    run_command([*command, f"--predictions=mine={tmp_path}/mine.jsonl"])
    assert [row["sentence"] for row in predictions(tmp_path, "copy", "mine")] == [
        row["sentence"] for row in rows
    ]
    assert files.read_json(copy / "significance.json")["mine"]["acc"]["difference_interval"] == [0, 0]


def test_leakgans_export_writes_what_its_run_wrote(folder, tmp_path):
    run_command(["export", f"--workdir={folder}/free_text/runs/leakgan-0", f"--output={tmp_path}"])
    rows = predictions(folder, "free_text", "leakgan")
    assert transsent_jax.load(tmp_path).predict_split(rows, 0, 0) == rows
