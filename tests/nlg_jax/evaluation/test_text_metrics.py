import statistics

import nltk
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nltk.translate.meteor_score import single_meteor_score
from rouge_score.rouge_scorer import RougeScorer

from nlg_jax.evaluation.text_metrics import score_texts, warn_if_no_wordnet

PREDICTIONS = ["the big cars stopped near small shops", "buses are running late", "we need quiet streets"]
REFERENCES = ["the large cars stop near small shops today", "buses are late again", "streets need trees"]


def score_one(prediction, reference):
    return score_texts([prediction], [reference], [[]])


def test_worked_example():
    scores = score_texts(["The cat sat. The cat ran."], ["The cat sat down."], [["cat sat", "dog", "ca"]])
    # Of the output's n-grams, 4 in 8, 2 in 7 and 1 in 6 are in the reference.
    # METEOR aligns "the cat", "sat" and ".", so 4 tokens in 3 chunks.
    precision, recall = 4 / 8, 4 / 5
    assert scores == pytest.approx(
        {
            "bleu2": 100 * (4 / 8 * 2 / 7) ** (1 / 2),
            "bleu3": 100 * (4 / 8 * 2 / 7 * 1 / 6) ** (1 / 3),
            "rouge2_recall": 100 * 2 / 3,
            "rougeL_recall": 100 * 3 / 4,
            "meteor": 100 * precision * recall / (0.9 * precision + 0.1 * recall) * (1 - 0.5 * (3 / 4) ** 3),
            "length": 8,
            "distinct1": 5,
            "distinct2": 6,
            "distinct3": 6,
            "repetition": 0,
            "keyphrase_coverage": 100 / 3,
        }
    )


def test_repetition_is_the_share_of_trigrams_seen_before():
    assert score_texts(["a b c a b c a", "d"], ["a", "a"], [[], []])["repetition"] == pytest.approx(40 / 2)


def test_bleu_pools_its_counts_over_the_corpus():
    scores = score_texts(["a b c d", "e f"], ["a b c d", "g h"], [[], []])
    assert scores["bleu2"] == pytest.approx(100 * (4 / 6 * 3 / 4) ** (1 / 2))


def test_meteor_equals_plain_nltk():
    expected = statistics.fmean(
        single_meteor_score(reference.split(), prediction.split())
        for reference, prediction in zip(REFERENCES, PREDICTIONS, strict=True)
    )
    assert score_texts(PREDICTIONS, REFERENCES, [[]] * 3)["meteor"] == pytest.approx(100 * expected)


def test_meteor_counts_synonyms():
    assert score_one("a car", "a auto")["meteor"] > score_one("a car", "a tree")["meteor"]


ascii_texts = st.lists(
    st.sampled_from(["Running", "runs", "was", "wa", "3.5", "_", "'s", "-", " ", " ", " ", "\n"]), max_size=20
).map("".join)


@settings(deadline=None, max_examples=50)
@given(ascii_texts, ascii_texts)
@example("Running_runs was 3.5", "runs Running wa 3 5")
def test_rouge_of_ascii_text_equals_plain_rouge_score(prediction, reference):
    scores = score_one(prediction, reference)
    expected = RougeScorer(["rouge2", "rougeL"], use_stemmer=True).score(reference, prediction)
    for name, score in expected.items():
        assert scores[f"{name}_recall"] == pytest.approx(100 * score.recall)


@pytest.mark.parametrize("text", ["Городу нужны автобусы", "शहर को बसें चाहिए", "Η πόλη θέλει λεωφορεία"])
def test_equal_texts_outside_ascii_get_full_rouge(text):
    scores = score_one(text, text)
    assert scores["rouge2_recall"] == scores["rougeL_recall"] == 100


def test_rouge_tells_accented_words_apart():
    assert score_one("père", "pâre")["rougeL_recall"] == 0


def test_scores_do_not_depend_on_the_call_or_the_order_of_rows():
    keyphrases = [["cars"], ["late", "again"], []]
    assert score_texts(PREDICTIONS, REFERENCES, keyphrases) == score_texts(
        PREDICTIONS[::-1], REFERENCES[::-1], keyphrases[::-1]
    )


def test_an_empty_prediction_counts_as_zero():
    text = "Cities need more buses."
    alone = score_texts([text], [text], [["buses"]])
    with_empty = score_texts([text, ""], [text, text], [["buses"], ["buses"]])
    for key in alone:
        if key.startswith("bleu"):
            assert 0 < with_empty[key] < alone[key] / 2
        else:
            assert with_empty[key] == pytest.approx(alone[key] / 2)


@pytest.mark.filterwarnings("error::UserWarning")
def test_no_overlap_is_exactly_zero_without_warnings():
    assert set(score_texts(["", " \n"], ["a b c", ""], [["a"], []]).values()) == {0}
    assert score_one("a x y", "a b c")["bleu2"] == 0


def test_coverage_is_a_share_of_all_keyphrases():
    scores = score_texts(["a", "b", "c"], ["a", "b", "c"], [["a"], ["x", "y", "z"], []])
    assert scores["keyphrase_coverage"] == 25


def test_coverage_is_left_out_without_keyphrases():
    assert "keyphrase_coverage" not in score_one("a", "a")


@pytest.mark.parametrize(("predictions", "references"), [([], []), (["a"], ["a", "b"])])
def test_each_prediction_needs_one_reference(predictions, references):
    with pytest.raises(ValueError, match="Cannot score"):
        score_texts(predictions, references, [[]] * len(predictions))


def test_without_wordnet_meteor_is_left_out_and_the_log_says_how_to_get_it(monkeypatch, caplog):
    warn_if_no_wordnet()
    assert not caplog.text
    keys = set(score_one("a car", "a bus"))
    monkeypatch.setattr(nltk.data, "path", [])
    warn_if_no_wordnet()
    assert "python -m nltk.downloader wordnet" in caplog.text
    assert keys - set(score_one("a car", "a bus")) == {"meteor"}
