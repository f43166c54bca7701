import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nlg_jax.evaluation.phrases import find_phrase, phrases_in


@pytest.mark.parametrize(
    ("phrase", "text", "found"),
    [
        ("art", "Art, parties and artists like art.", ["Art", "art"]),
        ("bus  lanes", "More BUS\n\tlanes now", ["BUS\n\tlanes"]),
        ("don't go", "Don’t go", ["Don’t go"]),
        ("don’t go", "Don't go", ["Don't go"]),
        ("the U.S.", "In the U.S., and in the UxSx", ["the U.S."]),
        ("(apologies", "students(apologies to all)", ["(apologies"]),
        ("C++", "I like c++ more than abc++", ["c++"]),
        ("caf", "café", []),
        ("कम", "कमी", []),  # the vowel sign is part of the word
        ("shops", "Straße, İzmir:   shops", ["shops"]),  # folding changes the length before the match
        (" ", "a b", []),
    ],
)
def test_spans_point_at_whole_words_of_the_original_text(phrase, text, found):
    assert [text[start:end] for start, end in find_phrase(phrase, text)] == found


@settings(deadline=None)
@given(st.from_regex(r"[ab]{1,2}( [ab])?", fullmatch=True), st.text("abAB .\n", max_size=30))
def test_agrees_with_a_regular_expression(phrase, text):
    pattern = r"(?=\b(" + r"\s+".join(phrase.split()) + r")\b)"
    assert find_phrase(phrase, text) == [match.span(1) for match in re.finditer(pattern, text, re.I)]


def test_phrases_in_keeps_the_given_order_and_spelling():
    phrases = ["Small shops", "bus", "ban", "shop"]
    assert phrases_in("A ban hurts small shops and business.", phrases) == ["Small shops", "ban"]
