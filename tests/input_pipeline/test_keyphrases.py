import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from input_pipeline.keyphrases import (
    TopicSignatures,
    candidate_phrases,
    choose_keyphrases,
    log_likelihood_ratio,
)

BACKGROUND = "People like good ideas and people share good ideas. "


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 50), st.integers(1, 500), st.integers(0, 500), st.integers(1, 10**6))
def test_the_ratio_is_scipys_g_statistic(hits, misses, other_hits, other_misses):
    table = [[hits, misses], [other_hits, other_misses]]
    expected = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    ratio = log_likelihood_ratio(hits, hits + misses, other_hits, other_hits + other_misses)
    assert ratio == pytest.approx(expected, abs=1e-6)


def test_a_training_text_is_compared_with_the_rest_of_the_split():
    text = "People like otters. " * 5
    in_training = TopicSignatures([BACKGROUND * 20, text]).of(text, is_in_training=True)
    assert in_training == TopicSignatures([BACKGROUND * 20]).of(text, is_in_training=False)
    assert "otters" in in_training and "people" not in in_training


def test_candidates_are_noun_and_verb_phrases():
    [phrases] = candidate_phrases(["The old council has banned large cars, and it gave up. They like it."])
    assert phrases == ["the old council", "banned large cars", "gave up"]


def test_the_thirty_most_topical_phrases_are_kept_in_no_telling_order():
    words = [first + second for first in "zyxwv" for second in "abcdefgh"]
    chosen = choose_keyphrases(
        ["plain words", *words, *words], {word: 4.0 + n for n, word in enumerate(words)}
    )
    assert chosen == sorted(words[-30:])


def test_background_counts_come_from_the_training_split_alone(write, prepared, tmp_path):
    def keyphrases(split, otters_in):
        texts = {"train": BACKGROUND * 10, "validation": "Wild otters share good ideas.", "test": BACKGROUND}
        texts[otters_in] += "Wild otters swim. " * 25
        for name, text in texts.items():
            write(f"{name}.jsonl", [{"title": name, "text": text}])
        return prepared(tmp_path)[0][split][0]["keyphrases"]

    assert "wild otters" in keyphrases("validation", otters_in="test")
    assert "wild otters" not in keyphrases("validation", otters_in="train")


def test_a_long_text_is_cut_at_a_sentence_end_before_keyphrases_are_taken(write, prepared, tmp_path):
    write("train.jsonl", [{"title": "Ideas", "text": BACKGROUND}])
    text = "> Quoted badgers\n\n* Otters meet Dr. Otter\n* Otters love otters. Voles meet other voles daily."
    write("test.jsonl", [{"title": "Rivers", "text": text, "votes": 3}])
    splits, card = prepared(tmp_path, max_words=10)
    [record] = splits["test"]
    assert record["target"] == "Otters meet Dr. Otter. Otters love otters." and record["votes"] == 3
    assert record["keyphrases"] and all(phrase in record["target"].lower() for phrase in record["keyphrases"])
    assert card["Changed"]["texts cut at a sentence end within 10 words"] == {"count": 1}
