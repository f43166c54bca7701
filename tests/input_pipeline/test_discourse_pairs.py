import dataclasses
from collections import Counter

import pytest

from input_pipeline import discourse_pairs, parsing
from input_pipeline.discourse_pairs import Pair, find_pairs
from input_pipeline.settings import KNOWN_MARKERS, Settings
from scripts.score_pair_extraction import gold_pairs, matches

SETTINGS = Settings("discourse_pairs")
A, B = "We stayed in the old house", "the road was covered in snow"


def pairs_in(text, **values):
    [results] = find_pairs([text], dataclasses.replace(SETTINGS, **values))
    return [tuple(result) for result in results if isinstance(result, Pair)]


def pair(marker):
    return (f"{A}.", marker, f"{B.capitalize()}.")


@pytest.mark.parametrize("marker", ["because", "if", "when", "although", "while", "before", "after"])
def test_either_order_of_clauses_gives_the_same_pair(marker):
    for text in (f"{A} {marker} {B}.", f"{marker.title()} {B}, {A.lower()}."):
        assert pairs_in(text, markers=KNOWN_MARKERS) == [pair(marker)]


@pytest.mark.parametrize("marker", ["and", "but", "so", "then"])
def test_a_marker_joins_clauses_or_opens_a_sentence(marker):
    for text in (
        f"{A}, {marker} {B}.",
        f"It was May. {A}. {marker.title()} {B}.",
        f"“{A}; {marker} {B},” he said.",
    ):
        assert pairs_in(text, markers=KNOWN_MARKERS) == [pair(marker)]


def test_and_between_verbs_needs_no_second_subject():
    assert pairs_in("She opened the heavy front door and walked into the dark garden.") == [
        ("She opened the heavy front door.", "and", "Walked into the dark garden.")
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"{A} because of the deep snow on the road.",
        "We bought a basket of red apples and a large bag of green pears.",
        f"{A} as if {B}.",
        f"The tall man in the hat, when {B}, stayed in the old house.",
        f"But {B} all day long.",
        f"{A} although {B}.",
    ],
)
def test_other_uses_of_a_marker_give_nothing(text):
    assert pairs_in(text) == []


def test_both_clauses_must_fit_the_word_limits():
    text = f"We stayed at home because {B}."
    assert [
        bool(pairs_in(text, min_words=low, max_words=high)) for low, high in ((4, 6), (5, 6), (4, 5))
    ] == [True, False, False]


def test_only_sentences_with_a_marker_are_parsed(monkeypatch):
    parsed = []
    monkeypatch.setattr(
        discourse_pairs, "parse", lambda texts, read: parsed.extend(texts) or parsing.parse(texts, read)
    )
    assert pairs_in(f"The sandy beach was empty for the whole of that long winter. {A}. But {B}.") == [
        pair("but")
    ]
    assert parsed == [f"But {B}."]


def reviews(count):
    review = "We stayed in room {0} all day, {1} {2}.\n\nWe stayed in room {0} all night, and {2}."
    return [{"text": review.format(n, "because" if n % 3 else "but", B)} for n in range(count)]


def test_markers_are_balanced_and_a_document_stays_in_one_split(write, prepared):
    path = write("a.jsonl", reviews(30))
    whole, _ = prepared(path, "discourse_pairs", balance=False)
    balanced, card = prepared(path, "discourse_pairs")
    assert sum(map(len, whole.values())) == 60
    for split, records in whole.items():
        rooms = Counter(word for record in records for word in record["head"].split() if word.isdigit())
        assert set(rooms.values()) == {2}
        counts = Counter(record["marker"] for record in records)
        assert Counter(record["marker"] for record in balanced[split]) == dict.fromkeys(
            counts, min(counts.values())
        )
    assert card["Dropped"]["pairs left out to balance the markers"]["count"] == 60 - sum(
        map(len, balanced.values())
    )


def test_one_book_is_split_by_chapter_and_three_by_book(write, prepared):
    def book(name, first):
        chapters = (
            f"Chapter {n}\n\nWe stayed in room {n} all day\nbecause {B}.\n\n" for n in range(first, first + 4)
        )
        return write(f"books/{name}.txt", "".join(chapters))

    def sizes(path):
        return [len(records) for records in prepared(path, "discourse_pairs")[0].values()]

    assert sizes(book("a", 1)) == [2, 1, 1]
    book("b", 11)
    assert sizes(book("c", 21).parent) == [4, 4, 4]


def test_a_pair_keeps_the_turns_before_it(write, prepared):
    turns = [f"{A} if {B}.", "Really?", "Yes.", "Why?", f"{A} because {B}.", "I see."]
    splits, card = prepared(write("a.jsonl", [{"dialog": turns}]), "dialogue_pairs", context_turns=3)
    [record] = splits["train"]
    assert (record["marker"], record["context"]) == ("because", ["Really?", "Yes.", "Why?"])
    assert card["Dropped"]["pairs with no turn before them"] == {"count": 1}


def test_the_scorer_reads_the_same_pair_off_a_gold_tree():
    tree = """If SCONJ 4 mark|the DET 3 det|road NOUN 4 nsubj|looks VERB 9 advcl|very ADV 6 advmod
    |icy ADJ 4 xcomp|, PUNCT 4 punct|we PRON 9 nsubj|stay VERB 0 root|in ADP 12 case|the DET 12 det
    |house NOUN 9 obl"""
    rows = [word.split() for word in tree.split("|")]
    lines = (
        f"{n}\t{w}\t_\t{tag}\t_\t_\t{top}\t{label}\t_\t_" for n, (w, tag, top, label) in enumerate(rows, 1)
    )
    [gold] = gold_pairs("\n".join(lines))
    [found] = pairs_in("If the road looks very icy, we stay in the house.")
    assert matches(Pair(*found), gold, least=1)
    assert not matches(Pair(*reversed(found)), gold, least=0.5)
