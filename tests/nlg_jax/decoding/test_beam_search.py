import itertools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax

from nlg_jax.decoding.beam_search import Search, beam_search

END = 0


class Trigrams(NamedTuple):
    """Each row has a table of its own, and its state must follow its beam."""

    def start(self, inputs, length):
        return inputs, jnp.zeros(len(inputs), int)

    def step(self, state, token):
        tables, before = state
        return tables[jnp.arange(len(token)), before, token], (tables, token)


def mean_log_probability(table, tokens):
    path = [1, 2, *tokens]
    return np.mean([log_softmax(table[a, b])[c] for a, b, c in zip(path, path[1:], path[2:], strict=False)])


def test_enough_beams_find_the_best_text_and_one_beam_is_greedy():
    tables = np.random.default_rng(0).normal(0, 1.5, (12, 4, 4, 4)).astype("float32")
    texts = [[*words, END][:2] for size in range(3) for words in itertools.product([1, 2, 3], repeat=size)]
    best = [max(texts, key=lambda text: mean_log_probability(table, text)) for table in tables]
    found = beam_search(Trigrams(), tables, Search((1, 2), END, beams=4, max_tokens=2))
    assert found == [[token for token in text if token != END] for text in best]

    def greedy(table):
        path = [1, 2]
        while len(path) < 8 and (token := table[path[-2], path[-1]].argmax()) != END:
            path.append(token)
        return path[2:]

    assert beam_search(Trigrams(), tables, Search((1, 2), END, 1, 6)) == list(map(greedy, tables))
    assert found != [greedy(table)[:2] for table in tables]


def test_it_equals_a_plain_search_over_lists():
    def plain(table):
        beams = [[]]
        for _ in range(6):
            longer = [[beam] if beam[-1:] == [END] else [[*beam, t] for t in range(5)] for beam in beams]
            beams = sorted(itertools.chain(*longer), key=lambda text: -mean_log_probability(table, text))[:3]
        return [token for token in beams[0] if token != END]

    tables = np.random.default_rng(1).normal(0, 1, (12, 5, 5, 5)).astype("float32")
    assert beam_search(Trigrams(), tables, Search((1, 2), END, 3, 6)) == list(map(plain, tables))
