import html
import re

import pytest

from nlg_jax.evaluation.report import write_report
from nlg_jax.evaluation.scoring import Assessment
from nlg_jax.evaluation.text_metrics import LABELS, score_texts


def prediction(text="New bus lanes help.", plan=("help", "city"), **fields):
    return {
        "id": "first",
        "statement": "Ban cars",
        "keyphrases": ["new bus", "bus lanes", "small shops"],
        "target": "Buses are quick.",
        "prediction": text,
        "truncated": False,
        "sentences": [{"text": text, "plan": list(plan), "keyphrases": []}],
    } | fields


@pytest.fixture
def render(tmp_path):
    def render(scores=(), tables=(), notes=(), metrics=(), layout="planned_texts", **parts):
        assessment = Assessment({}, dict(scores), dict(tables), notes, LABELS, layout)
        parts = {"title": "A run", "predictions": [], "config": {}} | parts
        write_report(tmp_path / "report.html", assessment=assessment, metrics={"main": metrics}, **parts)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render


def contents(page, tag):
    """The text inside each element that opens with `tag`, which may include attributes."""
    elements = re.findall(rf"<{tag}(?: [^>]*)?>(.*?)</{tag.split()[0]}>", page, re.DOTALL)
    return [html.unescape(re.sub(r"<[^>]*>", "", element)) for element in elements]


def test_a_sample_shows_its_keyphrases_plan_and_reference(render):
    sample = render(predictions=[prediction()]).partition("<article")[2]
    assert contents(sample, 'p class="text"') == ["New bus lanes help.", "Buses are quick."]
    assert contents(sample, 'mark title="new bus · bus lanes"') == ["bus"]
    assert contents(sample, 'span class="unused"') == ["small shops"]
    assert contents(sample, 'p class="plan"') == ["Plan: help, city"]
    assert contents(sample, "u") == ["help", "help"]  # in the sentence and in its plan
    assert not contents(sample, 'p class="aside warning"')


def test_a_system_without_plans_shows_none(render):
    page = render(predictions=[prediction(plan=[])])
    assert not contents(page, 'p class="plan"') and not contents(page, "u")


def test_cut_and_empty_outputs_are_called_out(render):
    page = render(predictions=[prediction(truncated=True), prediction("", sentences=[])])
    warnings = contents(page, 'p class="aside warning"')
    assert warnings == ["The length limit cut this output short.", "The output is empty."]


def test_only_the_first_twenty_predictions_are_shown(render):
    page = render(predictions=[prediction(statement=str(index)) for index in range(25)])
    assert contents(page, "h3") == [str(index) for index in range(20)]
    assert "20 of 25" in page


def test_values_stay_in_their_columns_when_a_row_lacks_one(render):
    page = render(
        scores={"model": {"bleu2": 26.74}, "copy": {"novel": 0.123, "bleu2": 8.46}},
        tables={"Data": {"train": {"records": 4200}, "test": {"source": "mine", "records": 7}}},
    )
    assert contents(page, "td") == ["", "26.7", "8.5", "–", "0.12", "", "4,200", "–", "7", "mine"]


def test_every_text_score_has_a_label():
    assert set(score_texts(["a"], ["a"], [["a"]])) <= set(LABELS)


def test_users_text_stays_text(render):
    text = '"><script>alert(1)</script> &amp; {{ 7 * 7 }}'
    page = render(
        title=text,
        notes=[text],
        scores={text: {text: 1.0}},
        metrics=[{"step": 1, f"{text}_loss": 1.0}],
        predictions=[
            prediction(text, [text], id=text, statement=text, target=text, keyphrases=[text, "<s>"])
        ],
        tables={text: {text: {text: text}}},
        config={text: text},
    )
    assert "<script" not in page and "<s>" not in page
    assert contents(page, 'p class="text"') == [text, text]


def test_a_pair_shows_what_the_model_wrote_as_text(render):
    pair = {"id": "<i>", "head": "<s>", "marker": "if", "tail": "<s>", "context": ["<s>"], "truncated": False}
    pair |= {"generated_head": "we <s>.", "prediction": "it's <s>.", "sentence": "We <s> if it's <s>."}
    sample = render(predictions=[pair], layout="pairs").partition("<article")[2]
    assert contents(sample, "mark") == ["We <s>", "it's <s>."]
    assert "<s>" not in sample and "<i>" not in sample


def test_the_page_is_self_contained_and_reproducible(render):
    parts = {"metrics": [{"step": 1, "loss": 2.0}], "predictions": [prediction()]}
    page = render(**parts)
    assert page.count("<svg") == 1
    assert not re.search(r'src=|href="(?!#)|url\((?!#)|@import', page)
    assert render(**parts) == page
