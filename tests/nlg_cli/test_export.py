"""Exports, and what needs the training text that they leave out."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers

import planet_jax
import transsent_jax
from nlg_cli.main import run_command
from nlg_jax import files
from nlg_jax.errors import UsageError
from planet_jax import system
from planet_jax.backbone import Backbone
from planet_jax.examples import make_sources
from tests import made_up
from tests.nlg_cli.test_stored import STORED

SETTINGS = "mesh.data=1 train.max_steps=3 decode.max_tokens=9 coherence.pretrained= scoring.language_model="
SPLITS = made_up.splits(train=40)
SPLITS["train"][0] |= {"statement": "Zebras gallop", "keyphrases": ["stripes", "the stripes", "open plains"]}


def export(run, output, *more):
    run_command(["export", f"--workdir={run}", f"--output={output}", *more])
    return output


def contents(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def refusal(capsys, command, *arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    base = tmp_path_factory.mktemp("private")
    for name, rows in SPLITS.items():
        files.write_json_lines(base / f"data/{name}.jsonl", rows)
    settings = f"data.path={base}/data {SETTINGS}"
    systems = "--systems=fullseq2seq,fullseq2seq+unaided,retrieval"
    flags = (f"--config.{each}" for each in settings.split())
    run_command(["compare", "--config=argument:tiny", f"--workdir={base}/table", systems, *flags])
    return base / "table"


@pytest.fixture(scope="module")
def run(comparison):
    return comparison / "runs/fullseq2seq-0"


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    return export(run, tmp_path_factory.mktemp("shared") / "model")


@pytest.mark.parametrize(("package", "name"), [(planet_jax, "planet"), (transsent_jax, "transsent")])
def test_an_export_writes_what_its_run_wrote(package, name, tmp_path):
    run = shutil.copytree(STORED / f"format_1/{name}", tmp_path / "run")
    rows, output = files.read_json_lines(run / "predictions.jsonl"), export(run, tmp_path / "export")
    key, score = next(iter(files.read_json(run / "results.json").items()))
    shutil.rmtree(run)
    assert package.load(output).predict(rows) == rows
    assert {path.suffix for path in output.rglob("*") if path.is_file()} == {".json", ".md", ".safetensors"}
    assert f"| `{key}` | {score:.2f} |" in (output / "README.md").read_text()


def test_transformers_opens_plain_bart_with_the_same_tokens_and_logits(run, exported):
    record, backbone = SPLITS["test"][0], Backbone.stored(run, "")
    source = make_sources([record], backbone.vocabulary, 256, "test")[0].tokens(backbone.vocabulary)
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported)
    inputs = tokenizer("<s> ".join([record["statement"], *record["keyphrases"]]), return_tensors="pt")
    assert inputs.input_ids.tolist() == [source]
    assert tokenizer.convert_tokens_to_ids("[SN]") == backbone.vocabulary.sn

    theirs, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(exported, output_loading_info=True)
    assert not any(loading.values())
    ours, target = planet_jax.load(run), [[2, 0, backbone.vocabulary.sn, 9, 8]]
    np.testing.assert_allclose(
        theirs(**inputs, decoder_input_ids=torch.tensor(target)).logits.detach(),
        system.restore(ours._config, run, backbone).bart.logits([source], target),
        atol=1e-4,
    )
    assert theirs.generate(**inputs)[0, :2].tolist() == [2, 0]
    assert planet_jax.load(exported).generate_all(SPLITS["test"]) == ours.generate_all(SPLITS["test"])


def test_an_export_holds_no_path_and_training_text_only_when_asked(run, exported, tmp_path):
    assert b"private" not in contents(exported) and b"Zebras gallop" not in contents(exported)
    assert planet_jax.load(exported).generate("Zebras").suggested_keyphrases is None
    with pytest.raises(UsageError, match="no training text"):
        planet_jax.load(exported, suggest="always")
    full = planet_jax.load(export(run, tmp_path / "full", "--with-training-text"))
    assert full.generate("Zebras").suggested_keyphrases == ["stripes", "open plains"]
    assert full.predict([{"statement": "Quokkas"}])[0]["suggested_keyphrases"] == []  # so it is unaided
    assert full.generate("Zebras").text == full.generate("Zebras", ["stripes", "open plains"]).text


def test_scores_without_the_references_phrases_stand_apart(comparison, capsys, tmp_path):
    scores = files.read_json(comparison / "comparison.json")
    assert {f"unaided_{key}" for key in scores["fullseq2seq"]} == set(scores["fullseq2seq+unaided"])
    aided, unaided = (comparison / "comparison.md").read_text().split("## From the statement alone")
    assert "+unaided" not in aided and "+unaided" in unaided
    rows = [files.read_json_lines(comparison / f"predictions/{name}.jsonl") for name in list(scores)[:2]]
    files.write_json_lines(tmp_path / "mixed.jsonl", rows[0] + rows[1])
    run_command(["evaluate", f"--input={tmp_path}/mixed.jsonl"])
    assert json.loads(capsys.readouterr().out) == scores["fullseq2seq"] | scores["fullseq2seq+unaided"]


def test_an_export_opens_by_its_hub_name(exported, tmp_path, monkeypatch, capsys):
    snapshot = tmp_path / "models--someone--arguer"
    shutil.copytree(exported, snapshot / "snapshots" / ("a" * 40))
    files.write_text(snapshot / "refs/main", "a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    run_command(
        ["generate", "--workdir=someone/arguer", "--statement=Tell", "--prefix=Ok.", "--sentence=honey"]
    )
    text = planet_jax.load(exported).generate("Tell", outline=[["honey"]], prefix="Ok.").text
    assert capsys.readouterr().out == text + "\n" and text.startswith("Ok. ")
    with pytest.raises(UsageError, match="could not be fetched"):
        planet_jax.load("someone/else")


def test_what_would_lose_or_leak_is_refused(comparison, run, exported, tmp_path, capsys):
    assert "not empty" in refusal(capsys, export, run, exported)
    assert "--with-training-text" in refusal(capsys, export, comparison / "runs/retrieval-0", tmp_path / "a")
    assert "is an export" in refusal(capsys, run_command, ["--config=argument:tiny", f"--workdir={exported}"])
    assert not (tmp_path / "a").exists()
    with pytest.raises(UsageError, match="neither an outline"):
        planet_jax.load(comparison / "runs/retrieval-0").generate("Tell", outline=[["honey"]])


def test_a_run_without_its_weights_is_refused(run, tmp_path, capsys):
    bare = shutil.copytree(run, tmp_path / "bare", ignore=shutil.ignore_patterns("checkpoints"))
    assert "no weights to export" in refusal(capsys, export, bare, tmp_path / "out")


def test_rare_training_words_stay_behind(tmp_path):
    run = shutil.copytree(STORED / "format_1/transsent", tmp_path / "run")
    words = files.read_json(run / "backbone/words.json")
    files.write_json(run / "backbone/words.json", words | {"common": [*words["common"], "janedoe"]})
    assert b"janedoe" not in contents(export(run, tmp_path / "export"))


def test_training_can_start_from_an_export(run, exported, tmp_path):
    data = files.read_json(run / "config.json")["data"]["path"]
    settings = f"data.path={data} train.start_from={exported} train.learning_rate=0 {SETTINGS}"
    run_command(
        [
            "--config=argument:tiny,fullseq2seq",
            f"--workdir={tmp_path}",
            *(f"--config.{x}" for x in settings.split()),
        ]
    )
    assert (tmp_path / "predictions.jsonl").read_text() == (run / "predictions.jsonl").read_text()
