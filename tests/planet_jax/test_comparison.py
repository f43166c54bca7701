"""One comparison of all the systems on the made-up task, and each baseline's own mechanism in it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import planet_jax
from nlg_cli.main import run_command
from nlg_jax import files, run_folder
from planet_jax import coherence
from planet_jax.baselines import hierplan, sepplan, ssplanner
from planet_jax.config import SYSTEMS
from tests import made_up

ROOT = Path(__file__).parents[2]
SPLITS = made_up.splits()
RECORDS = SPLITS["test"]
SETTINGS = {
    "mesh.data": 1,
    "decode.max_tokens": 24,
    "decode.top_k": 1,
    "model.dropout": 0,
    "model.max_source_tokens": 32,
    "model.max_target_tokens": 32,
    "train.batch_size": 16,
    "train.learning_rate": 3e-3,
    "train.new_layer_boost": 1,
    "train.max_steps": 300,
    "train.checkpoint_every": 300,
    "hierplan.max_steps": 200,
    "hierplan.learning_rate": 1e-2,
    "coherence.max_steps": 150,
    "coherence.batch_size": 32,
}


def compare(folder, *more):
    flags = [
        f"--config.{key}={value}" for key, value in (SETTINGS | {"data.path": folder.parent / "data"}).items()
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("input_pipeline.packing.MAX_RUNGS", 1)  # compiling costs more than these steps
        run_command(["compare", "--config=argument:tiny", f"--workdir={folder}", *flags, *more])
    return files.read_json(folder / "comparison.json")


def keywords_only(patch):
    """Hides the source from SSPLANNER's decoder, which otherwise has no need of keywords on this task."""
    patch.setattr(ssplanner, "_joined", lambda source, keywords: keywords)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    base = tmp_path_factory.mktemp("comparison")
    for name, rows in SPLITS.items():
        files.write_json_lines(base / f"data/{name}.jsonl", rows)
    with pytest.MonkeyPatch.context() as patch:
        keywords_only(patch)
        compare(base / "learnt", "--systems=sepplan,ssplanner,hierplan,retrieval,copy")
    return base / "learnt"


def predictions(folder, system):
    return files.read_json_lines(folder / f"predictions/{system}.jsonl")


def share_right(rows):
    return np.mean([row["prediction"] == row["target"] for row in rows])


def test_every_system_runs_and_one_judge_serves_all(folder):
    brief = [
        "--config.train.max_steps=1",
        "--config.train.batch_size=2",
        "--config.loss.bow_weight=0.3",
        f"--reuse={folder}/runs/hierplan-0",
    ]
    scores = compare(everything := folder.parent / "all", *brief)
    assert list(scores) == list(SYSTEMS)
    for system, own in scores.items():
        assert own == pytest.approx(files.read_json(everything / f"runs/{system}-0/results.json"))
    assert len({log.read_text() for log in everything.glob("runs/*/stages/coherence/metrics.jsonl")}) == 1
    weights = [
        run_folder.read_config(everything / f"runs/{name}-0").loss.bow_weight for name in ("no_cl", "no_bow")
    ]
    assert weights == [0.3, 0]
    assert "Table 3" in (everything / "comparison.md").read_text()


def test_outside_files_and_seeds_join_the_tables_and_nothing_is_done_twice(folder, tmp_path, capsys):
    copy = shutil.copytree(folder, folder.parent / "more")
    before = (copy / "runs/copy-0/report.html").stat().st_mtime_ns
    rows = [
        {"id": row["id"], "prediction": row["target"] + " <b>" * (at == 0)} for at, row in enumerate(RECORDS)
    ]
    files.write_json_lines(tmp_path / "mine.jsonl", rows[::-1])
    scores = compare(copy, "--systems=copy", "--seeds=0,1", f"--predictions=my_own={tmp_path}/mine.jsonl")
    assert (copy / "runs/copy-0/report.html").stat().st_mtime_ns == before
    assert scores["my_own"]["rouge2_recall"] == scores["copy"]["keyphrase_coverage"] == 100
    assert scores["my_own"]["coherence_judge_accuracy"] == scores["copy"]["coherence_judge_accuracy"]
    lead = files.read_json(copy / "significance.json")["my_own"]["bleu2"]
    assert lead["leads"] and lead["difference_interval"][0] > 50 and lead["welch_p"] < 1e-6

    page, latex, markdown = ((copy / f"comparison.{end}").read_text() for end in ("html", "tex", "md"))
    assert "&lt;b&gt;" in page and "over 2 seeds" in page and "Figure 7" in page
    assert re.search(r"my\\_own & [\d.]+\* \[[\d.]+, [\d.]+\] & 100.0\* \[100.0, 100.0\]", latex)
    assert all((copy / name).exists() for name in re.findall(r"figures/[\w.]+", latex + markdown))

    files.write_json_lines(tmp_path / "mine.jsonl", rows[1:])
    with pytest.raises(SystemExit):
        compare(copy, f"--predictions=mine={tmp_path}/mine.jsonl")
    assert "has 39 predictions, but the split has 40" in capsys.readouterr().err


def test_retrieval_returns_the_training_text_with_the_keyphrases(folder):
    rows, known = predictions(folder, "retrieval"), {row["target"] for row in SPLITS["train"]}
    assert all(row["prediction"] in known for row in rows)
    written = planet_jax.load(folder / "runs/retrieval-0").generate("Tell", ["voles", "honey"])
    assert written.text == "Bees make honey. Owls hunt voles."


@pytest.mark.parametrize("system", ["sepplan", "hierplan"])
def test_a_planner_gives_each_sentence_its_phrase(folder, system):
    rows = predictions(folder, system)
    assert share_right(rows) > 0.7
    assert (
        np.mean([[s["plan"] for s in row["sentences"]] == [[p] for p in row["keyphrases"]] for row in rows])
        > 0.7
    )


def test_sepplan_writes_what_its_plan_says(folder, monkeypatch):
    writer = planet_jax.load(folder / "runs/sepplan-0")
    vocabulary = writer._vocabulary
    mice, eggs = vocabulary.encode(["mice", "eggs"])
    monkeypatch.setattr(
        sepplan, "beam_search", lambda *_: [[vocabulary.bos, *mice, vocabulary.sn, vocabulary.bos, *eggs]]
    )
    assert writer.generate("Tell 1", ["honey", "voles"]).text == "Cats chase mice. Hens lay eggs."


def test_hierplan_writes_what_its_plan_says(folder, monkeypatch):
    writer, decide = planet_jax.load(folder / "runs/hierplan-0", max_tokens=23), hierplan._decide

    def second_phrase(logits):
        return decide(logits)._replace(
            chosen=(jnp.arange(logits.chosen.shape[1]) == 1) & (logits.chosen > -1e8)
        )

    monkeypatch.setattr(hierplan, "_decide", second_phrase)
    first = writer.generate("Tell 1", ["honey", "voles"]).sentences[0]
    assert first.plan == ["voles"] and "voles" in first.text


def test_ssplanner_foresees_the_words_of_its_text_and_its_decoder_reads_them(folder, monkeypatch):
    keywords_only(monkeypatch)
    rows = predictions(folder, "ssplanner")
    assert (
        np.mean([word in row["target"].lower() for row in rows for word in row["sentences"][0]["plan"]]) > 0.8
    )
    assert np.mean([phrase in row["prediction"] for row in rows for phrase in row["keyphrases"]]) > 0.7
    writer = planet_jax.load(folder / "runs/ssplanner-0")
    before, bias = writer.generate_all(RECORDS), writer._decoder.model.planner.words.bias
    bias[...] = 1000 * jax.random.normal(jax.random.key(0), bias.shape)
    assert [text.text for text in writer.generate_all(RECORDS)] != [text.text for text in before]


def test_the_coherence_judge_prefers_the_true_order(folder):
    judge = coherence.load(run := folder / "runs/copy-0", run_folder.read_config(run))
    true = judge.score([row["target"] for row in RECORDS], "test")
    backwards = judge.score(
        [" ".join(re.findall(r"\w[^.]*\.", row["target"])[::-1]) for row in RECORDS], "test"
    )
    assert true["coherence_judge_accuracy"] > 80 and true["coherence"] > backwards["coherence"] + 0.3
    assert judge.score([" "], "test")["coherence"] == 0


def test_the_page_on_adding_a_system_works(folder, tmp_path):
    module, line = re.findall(r"```python\n(.*?)```", (ROOT / "docs/own_system.md").read_text(), re.DOTALL)
    assert len((module + line).splitlines()) < 50
    package = shutil.copytree(ROOT / "planet_jax", tmp_path / "planet_jax")
    (package / "baselines/templates.py").write_text(module)
    config = package / "config.py"
    config.write_text(config.read_text().replace('    "copy": {},\n', f'    "copy": {{}},\n{line}'))
    flags = [
        f"--config.data.path={folder.parent}/data",
        "--config.coherence.pretrained=",
        "--config.scoring.language_model=",
    ]
    command = [
        shutil.copy(ROOT / "main.py", tmp_path),
        "compare",
        "--config=argument:tiny",
        "--systems=templates",
    ]
    subprocess.run(
        [sys.executable, *command, f"--workdir={tmp_path}/out", *flags],
        check=True,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    rows = predictions(tmp_path / "out", "templates")
    assert all(
        [[p] for p in row["keyphrases"]] == [s["keyphrases"] for s in row["sentences"]] for row in rows
    )


@pytest.mark.parametrize("system", ["sepplan", "hierplan", "retrieval", "copy"])
def test_each_baselines_export_writes_what_its_run_wrote(folder, system, tmp_path):
    run_command(
        ["export", f"--workdir={folder}/runs/{system}-0", f"--output={tmp_path}", "--with-training-text"]
    )
    assert planet_jax.load(tmp_path).predict(predictions(folder, system)) == predictions(folder, system)
