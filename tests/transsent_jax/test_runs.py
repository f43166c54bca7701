"""Whole runs of the three configs, through the commands and the Python API."""

import json
import math
import re
import shutil
from collections import Counter

import numpy as np
import pytest

import planet_jax
import transsent_jax
from nlg_cli.main import run_command
from nlg_jax import files
from nlg_jax.errors import UsageError
from tests import made_up_pairs
from transsent_jax.dependence import tail_losses

SETTINGS = {
    "mesh.data": 1,
    "model.positions": 10,
    "decode.max_tokens": 10,
    "decode.batch_size": 8,
    "train.max_steps": 400,
    "train.learning_rate": 1e-3,
    "train.checkpoint_every": 400,
    "train.batch_size": 32,
    "encoder.max_steps": 25,
    "encoder.learning_rate": 3e-3,
    "judge.max_steps": 25,
    "judge.learning_rate": 3e-3,
    "heads.max_steps": 150,
    "heads.learning_rate": 1e-2,
    "heads.latent": 8,
    "heads.free_nats": 2,
}


def train(config, data, folder, *more, variants="tiny"):
    flags = [f"--config.{key}={value}" for key, value in SETTINGS.items()]
    run_command(
        [f"--config={config}:{variants}", f"--workdir={folder}", f"--config.data.path={data}", *flags, *more]
    )
    return folder


def write_data(folder, splits):
    for name, rows in splits.items():
        files.write_json_lines(folder / f"{name}.jsonl", rows)
    return folder


def generate(capsys, run, *words):
    capsys.readouterr()
    run_command(["generate", f"--workdir={run}", *words])
    return capsys.readouterr().out.splitlines()


def refusal(capsys, command, *arguments):
    with pytest.raises(SystemExit, match="2"):
        command(*arguments)
    return capsys.readouterr().err.splitlines()[-1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("pairs"), made_up_pairs.splits(train=1600))


@pytest.fixture(scope="module")
def transfer(data, tmp_path_factory):
    return train("transfer", data, tmp_path_factory.mktemp("transfer"))


@pytest.fixture(scope="module")
def free_text(data, transfer, tmp_path_factory):
    return train("free_text", data, tmp_path_factory.mktemp("free_text"), f"--reuse={transfer}")


@pytest.fixture(scope="module")
def dialogue(transfer, tmp_path_factory):
    splits = made_up_pairs.splits(train=1600)
    for row in splits["train"][:5]:
        row["tail"] = " ".join(f"New{row['id']}x{number}" for number in range(3))
    data, folder = write_data(tmp_path_factory.mktemp("calls"), splits), tmp_path_factory.mktemp("dialogue")
    more = [f"start_from={transfer}", "learning_rate=0", "max_steps=1"]
    return train("dialogue", data, folder, *(f"--config.train.{setting}" for setting in more))


@pytest.fixture(scope="module")
def fluent(data, transfer, tmp_path_factory):
    schedule = ["max_steps=500", "learning_rate=5e-3", "batch_size=16", "vector_epochs=20"]
    more = [f"--reuse={transfer}", *(f"--config.fluent.{setting}" for setting in schedule)]
    return train("transfer", data, tmp_path_factory.mktemp("fluent"), *more, variants="tiny,fluent")


@pytest.fixture(scope="module")
def writer(transfer):
    return transsent_jax.load(transfer)


def test_tails_follow_from_heads_and_markers_and_read_as_sentences(transfer, data):
    records, rows = (
        files.read_json_lines(path) for path in (data / "test.jsonl", transfer / "predictions.jsonl")
    )
    for record, row in zip(records, rows, strict=True):
        tail = record["tail"] if record["tail"][0] in "IM" else record["tail"][0].lower() + record["tail"][1:]
        assert (row["id"], row["tail"], row["prediction"]) == (record["id"], record["tail"], tail)
        assert row["sentence"] == f"{record['head'][:-1]} {record['marker']} {tail}"


def test_scores_come_with_their_controls(transfer):
    results, rows = (
        files.read_json(transfer / "results.json"),
        files.read_json_lines(transfer / "predictions.jsonl"),
    )
    assert results["acc"] == results["judge_accuracy"] > 90  # the tails are the real ones
    assert results["acc_separate"] > 90 and results["acc_constant_tails"] > 90
    assert results["ppl"] == pytest.approx(math.exp(results["nll"])) == results["ppl_real"]
    assert results["unique_tails"] == pytest.approx(100 * len({row["tail"] for row in rows}) / len(rows))
    assert results["tail_loss_shuffled"] > 3 * results["tail_loss"]
    page = (transfer / "report.html").read_text()
    confusion = [
        int(cell) for cell in re.findall(r"<td>(\d+)</td>", page.split("<h2>Confusion")[1].split("<h2>")[0])
    ]
    assert (sum(confusion), sum(confusion[::6])) == (35, round(0.35 * results["acc"]))
    assert "constant tails" in page and "Training: encoder" in page


def test_the_two_judges_are_trained_apart(transfer):
    encoder, judge = (
        files.read_json_lines(transfer / f"stages/{name}/metrics.jsonl") for name in ("encoder", "judge")
    )
    assert encoder[0]["loss"] != judge[0]["loss"]


def test_evaluate_judges_any_file_and_sees_wrong_tails(transfer, tmp_path):
    def evaluate(path, *more):
        run_command(["evaluate", f"--input={path}", f"--output={tmp_path}/scores.json", *more])
        return files.read_json(tmp_path / "scores.json")

    scores = evaluate(transfer / "predictions.jsonl", f"--workdir={transfer}")
    assert scores == pytest.approx({key: files.read_json(transfer / "results.json")[key] for key in scores})
    assert {"acc", "acc_separate", "ppl", "nll", "judge_accuracy"} <= scores.keys()
    (tmp_path / "mine.csv").write_text(
        "head,marker,prediction\nWe left,But,the tea came\nWe sat,when,The tea came.\n"
    )
    assert evaluate(tmp_path / "mine.csv", f"--workdir={transfer}")["acc"] == 50
    by_hand = {"distinct1": 100 * 4 / 7, "distinct2": 60, "unique_tails": 50, "unique_heads": 100}
    assert evaluate(tmp_path / "mine.csv") == pytest.approx(by_hand)


def test_generate_and_load_agree_after_the_run_is_moved(transfer, writer, tmp_path, capsys):
    moved = shutil.copytree(transfer, tmp_path / "moved", ignore=shutil.ignore_patterns("cache", "encodings"))
    written = writer.generate("we liked the soup with Maria", " But")
    assert written.tail == "Maria's soup wasn't cheap!"
    assert [written.sentence] == generate(
        capsys, moved, "--head=We liked the soup with Maria.", "--marker=but"
    )
    (tmp_path / "in.csv").write_text("head,marker,note\nWe liked the soup with Maria,but,mine\n")
    (line,) = generate(capsys, moved, f"--input={tmp_path}/in.csv")
    assert json.loads(line).items() >= {"note": "mine", "sentence": written.sentence}.items()


@pytest.mark.parametrize(
    ("head", "marker", "cause"),
    [
        ("We left", "yet", "'yet' is unknown; this run knows and, but, because, if, when"),
        (" ", "but", "head must be text and not empty"),
        (None, "but", "head must be text"),
        ("?!", "but", "head has no word"),
        ("soup " * 1000, "but", "5,000 characters; a clause may have 2,000"),
        ("soup \udcff", "but", "not UTF-8"),
    ],
    ids=range(6),
)
def test_bad_input_is_named(writer, head, marker, cause):
    with pytest.raises(UsageError, match=cause):
        writer.generate(head, marker)


def test_a_long_head_is_cut_with_a_notice_and_kept_in_the_sentence(writer, caplog):
    head = "We liked the soup with Maria" + " again" * 20
    assert writer.generate(head, "if").sentence.startswith(f"{head} if ")
    assert "1 clause(s) cut to their first model.positions=10" in caplog.text


def test_contrast_changes_tails_but_no_loss(writer, transfer):
    rows, contrasted = (
        files.read_json_lines(transfer / "predictions.jsonl"),
        transsent_jax.load(transfer, contrast=50.0),
    )
    assert contrasted.generate_all(rows) != writer.generate_all(rows)
    assert tail_losses(contrasted, rows) == tail_losses(writer, rows)
    own, neutral = contrasted.for_sampling(["We left"] * 5, range(5), range(5))[1]
    np.testing.assert_allclose(own, writer.for_tails(["We left"] * 5, range(5), range(5))[1], atol=1e-5)
    np.testing.assert_allclose(neutral[0], own.mean(axis=0), atol=1e-5)


def test_options_of_another_task_are_refused(transfer, capsys):
    for words in (["--statement=Cats"], ["--count=2"], ["--marker=but"], []):
        assert "takes --input, or --head, --marker" in refusal(capsys, generate, capsys, transfer, *words)
    with pytest.raises(UsageError, match="is a transsent run"):
        planet_jax.load(transfer)


def test_free_text_reuses_finished_stages_and_takes_the_markers_in_turn(free_text, transfer, capsys):
    for log in ("metrics.jsonl", "stages/encoder/metrics.jsonl", "stages/judge/metrics.jsonl"):
        assert (free_text / log).read_bytes() == (transfer / log).read_bytes()  # even the speeds
    rows = files.read_json_lines(free_text / "predictions.jsonl")
    assert [row["generated_marker"] for row in rows] == list(made_up_pairs.TAILS) * 7
    assert len(Counter(row["generated_head"] for row in rows)) >= 6  # the decoder does not ignore the latent
    assert generate(capsys, free_text, "--count=3") == [row["sentence"] for row in rows[:3]]
    log = files.read_json_lines(free_text / "stages/heads/metrics.jsonl")
    assert log[0]["kl_weight"] < 0.1 and log[-1]["kl_weight"] == 1 and log[-1]["active_units"] > 0
    model = transsent_jax.load(free_text)
    assert model.write(8, "if", seed=1) != model.write(8, "if", seed=2)


def test_dialogue_goes_on_from_a_transfer_run_and_replies_to_its_context(dialogue, writer, capsys):
    model = transsent_jax.load(dialogue)
    assert model.backbone.vocabulary.size > writer.backbone.vocabulary.size
    assert (model.model.projection.kernel[...] == writer.model.projection.kernel[...]).all()
    rows = files.read_json_lines(dialogue / "predictions.jsonl")
    on_topic = [row["head"].split()[3] in row["generated_head"] for row in rows]
    assert sum(on_topic) >= 30 and all(row["generated_marker"] == row["marker"] for row in rows)
    results = files.read_json(dialogue / "results.json")
    assert results["head_loss_shuffled"] > 1.5 * results["head_loss"]
    turns = [f"--context={turn}" for turn in rows[0]["context"]]
    assert generate(capsys, dialogue, *turns, "--marker=and") == [rows[0]["sentence"]]
    assert model.reply(rows[0]["context"], "and").sentence == rows[0]["sentence"]
    with pytest.raises(UsageError, match="list of turns"):
        model.reply("How was it?", "and")


def test_a_run_that_cannot_work_says_so_before_it_starts(data, transfer, tmp_path, capsys):
    more = [f"--config.train.start_from={transfer}", "--config.model.width=32"]
    assert "needs model.width=64" in refusal(capsys, train, "transfer", data, tmp_path, *more)
    assert "at most 254" in refusal(capsys, train, "transfer", data, tmp_path, "--config.model.positions=300")
    assert not (tmp_path / "config.json").exists()


def test_each_further_marker_goes_on_from_the_last_tail(transfer, writer, capsys):
    head = "We liked the tea with Maria."
    first = writer.generate(head, "because")
    second, both = writer.generate(first.tail, "but"), writer.generate(head, ["because", "but"])
    assert (both.markers, both.clauses) == (("because", "but"), (first.tail, second.tail))
    assert both.sentence == f"We liked the tea with Maria because they make tea well but {second.tail}"
    assert generate(capsys, transfer, f"--head={head}", "--marker=because", "--marker=but") == [both.sentence]
    with pytest.raises(UsageError, match="may have 16 markers"):
        writer.generate(head, ["and"] * 17)


def test_auto_takes_the_encoders_favourite_and_never_twice_in_a_row(writer, monkeypatch):
    def shares(_judge, pairs, _positions):
        return np.array([[0.6, 0.1, 0.1, 0.1, 0.1], *[[0.0, 0.1, 0.5, 0.1, 0.3]] * (len(pairs) - 1)])

    head = "We liked the tea with Maria."
    (row,) = writer.predict([{"head": head, "marker": "Auto"}])
    assert row["sentence"] == writer.generate(head, row["generated_marker"]).sentence
    monkeypatch.setattr("transsent_jax.chains.marker_shares", shares)
    assert writer.generate(head, "auto, auto") == writer.generate(head, ["because", "when"])


def test_auto_tries_every_marker_on_one_written_head(free_text, monkeypatch):
    model, tried = transsent_jax.load(free_text), []
    clauses = model.clauses
    monkeypatch.setattr(model, "clauses", lambda jobs, seed: tried.extend(clauses(jobs, seed)) or tried)
    model.write(4, "auto")
    heads = np.reshape([head for head, _, _ in tried], (4, 5))
    assert (heads == heads[:, :1]).all() and len(set(heads.flat)) > 1


def test_a_pretrained_decoder_writes_from_the_translated_vector(fluent, tmp_path):
    rows = files.read_json_lines(fluent / "predictions.jsonl")
    results = files.read_json(fluent / "results.json")
    assert results["tail_loss_shuffled"] > 2 * results["tail_loss"]
    # Its tokens are bytes, so ten of them are only a tail's opening.
    assert np.mean([row["tail"].lower().startswith(row["prediction"].lower()[:8]) for row in rows]) > 0.8
    run_command(["export", f"--workdir={fluent}", f"--output={tmp_path}/export"])
    assert transsent_jax.load(tmp_path / "export").predict(rows) == rows


def test_a_run_can_start_from_one_with_a_pretrained_decoder(data, fluent, tmp_path):
    stages = ["train", "encoder", "judge", "fluent"]
    frozen = [f"--config.{stage}.{each}" for stage in stages for each in ["learning_rate=0", "max_steps=1"]]
    frozen.append(f"--config.train.start_from={fluent}")
    same = train("transfer", data, tmp_path / "same", *frozen, variants="tiny,fluent")
    assert (same / "predictions.jsonl").read_text() == (fluent / "predictions.jsonl").read_text()


def test_transsent_stops_early_for_the_pretrained_decoder(data, tmp_path, monkeypatch):
    def stop(_training, _name, own, *_):
        raise RuntimeError(own.train.epochs)

    monkeypatch.setattr(
        "transsent_jax.training.Training.fit_judge", lambda self, name: self.keys.update({name: ""})
    )
    monkeypatch.setattr("transsent_jax.training.Training.fit", stop)
    for system, epochs in {"fluent": 2, "transsent": 20}.items():
        with pytest.raises(RuntimeError, match=f"^{epochs}.0$"):
            run_command(
                [
                    f"--config=transfer:tiny,{system}",
                    f"--workdir={tmp_path / system}",
                    f"--config.data.path={data}",
                ]
            )
