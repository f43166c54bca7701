from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from nlg_jax.decoding.picking import pick
from nlg_jax.decoding.sampler import Sampling, sample

END = 0


class Countdown(NamedTuple):
    """Counts down from its input to the end token. Its second choice is always 9."""

    def start(self, inputs, length):
        return inputs

    def step(self, state, token):
        return 2 * jax.nn.one_hot(jnp.maximum(state, 0), 10) + jax.nn.one_hot(9, 10), state - 1


def count_down(starts, batch_size, min_tokens=0, max_tokens=5):
    def make_inputs(indices, rows):
        return np.resize(starts[indices.start : indices.stop], rows)

    sampling = Sampling((8,), END, top_k=1, top_p=1.0, min_tokens=min_tokens, max_tokens=max_tokens)
    finished = [
        row
        for rows, _ in sample(Countdown(), make_inputs, range(len(starts)), sampling, batch_size)
        for row in rows
    ]
    assert sorted(row.number for row in finished) == list(range(len(starts)))
    return [(row.tokens, row.truncated) for row in sorted(finished)]


@pytest.mark.parametrize("batch_size", [1, 3, 20, 64])
def test_every_input_is_decoded_once_through_refills(batch_size):
    starts = np.random.default_rng(0).integers(0, 8, 45)
    expected = [([8, *range(start, 0, -1)][:6], start >= 5) for start in starts]
    assert count_down(starts, batch_size) == expected


def test_min_tokens_holds_back_the_end_token():
    assert count_down(np.array([1]), 1, min_tokens=3) == [([8, 1, 9, 9], False)]


class TestPick(chex.TestCase):
    def shares(self, top_k, top_p):
        draws = (np.arange(1000, dtype="float32") + 0.5) / 1000
        logits = jnp.tile(jnp.log(jnp.array([0.1, 0.4, 0.0, 0.3, 0.2])), (1000, 1))
        tokens = self.variant(pick, static_argnums=2)(logits, draws, top_k, top_p)
        return np.bincount(tokens, minlength=5) / 1000

    @chex.variants(with_jit=True, without_jit=True)
    def test_worked_examples(self):
        np.testing.assert_allclose(self.shares(0, 1.0), [0.1, 0.4, 0, 0.3, 0.2], atol=1e-3)
        np.testing.assert_allclose(self.shares(99, 0.75), [0, 4 / 9, 0, 3 / 9, 2 / 9], atol=1e-3)
        # After top-3, the first two hold 7/9, so top-p drops the third. Unnormalised, they'd hold only 0.7.
        np.testing.assert_allclose(self.shares(3, 0.75), [0, 4 / 7, 0, 3 / 7, 0], atol=1e-3)
        np.testing.assert_allclose(self.shares(5, 1e-6), [0, 1, 0, 0, 0])
