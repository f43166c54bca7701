"""Spelling, the decoder's vocabulary and lanes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transsent_jax.lanes import lanes_needed, lay_out
from transsent_jax.spelling import Spelling
from transsent_jax.vocabulary import END, START, UNKNOWN

SPELLING = Spelling.learn(["The service in Vegas was slow.", "We love service, and I love Vegas."])


@pytest.mark.parametrize(
    ("head", "tail", "sentence"),
    [
        ("I liked the soup", "Service was slow", "I liked the soup but service was slow."),
        ("we left!!", "Vegas is hot!", "We left but Vegas is hot!"),
        ("  It was\nfine ,", "i'd not go back,", "It was fine but I'd not go back."),
        ("They open at 5 p.m.", "I'm busy.", "They open at 5 p.m. but I'm busy."),
        ('He said "no."', "A friend said yes.", 'He said "no" but a friend said yes.'),
        ("Can we stay?", "It's late.", "Can we stay but it's late?"),
        ("iPhones sell", "THE rest don't...", "iPhones sell but THE rest don't..."),
        ("Great food :)", "In-N-Out is near", "Great food :) but In-N-Out is near."),
        ("Ask Acme Inc.", "A/C is off", "Ask Acme Inc. but A/C is off."),
        ("I liked it, but...", "i.e. not much", "I liked it but i.e. not much."),
        ("Fine.", "Zanzibar is far.", "Fine but Zanzibar is far."),
    ],
)
def test_two_clauses_read_as_one_sentence(head, tail, sentence):
    assert SPELLING.sentence(head, "but", tail) == sentence


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text("aAbé한😀'’.,-$5[]SEP#", min_size=1, max_size=8), min_size=1, max_size=6))
def test_any_clause_survives_the_vocabulary(pair_backbone, words):
    clause = " ".join(words)
    vocabulary = pair_backbone.vocabulary.extended([clause])
    assert vocabulary.decode(*vocabulary.encode([clause])) == clause
    assert vocabulary.pieces[: len(pair_backbone.vocabulary.pieces)] == pair_backbone.vocabulary.pieces


def test_the_list_of_subwords_spells_out_no_rare_word(pair_backbone):
    clauses = ["the Zbigniew", "soup jane1987😀"]
    one, other = (pair_backbone.vocabulary.extended(each).pieces for each in (clauses, clauses[::-1]))
    assert one == other and not any("jane" in piece for piece in one)


def test_a_users_special_tokens_stay_text(pair_backbone):
    (tokens,) = pair_backbone.bert_tokens(["the [SEP] soup [CLS] [PAD]"])
    assert not {*pair_backbone.edges, 0} & set(tokens)


def test_unseen_subwords_are_unknown_and_a_cut_clause_does_not_end(pair_backbone):
    unseen, cut = pair_backbone.labels(["the 😀", "the soup " * 9], positions=10)
    assert (unseen[1], unseen[-1]) == (UNKNOWN, END)
    assert len(cut) == 11 and END not in cut


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(3, 99), min_size=1, max_size=12), min_size=1, max_size=40))
def test_lanes_hold_each_clause_whole_and_waste_little(clauses):
    count = lanes_needed(clauses, 12)
    lanes = lay_out(clauses, 12, count)
    for number, clause in enumerate(clauses):
        own = (lanes.clause == number) & (lanes.labels != UNKNOWN)
        assert lanes.labels[own].tolist() == clause
        assert lanes.inputs[own].tolist() == [START, *clause[:-1]]
    assert np.sum((lanes.labels != UNKNOWN).sum(axis=0) <= 6) <= 1  # two half-empty lanes would be one
