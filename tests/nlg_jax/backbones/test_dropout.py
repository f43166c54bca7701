import jax
import numpy as np

from nlg_jax.backbones.dropout import Dropout

ONES = np.ones((600, 768), "float32")


def test_it_drops_its_share_and_keeps_the_mean():
    dropped = np.asarray(Dropout(0.1, jax.random.key(0))(ONES))
    np.testing.assert_allclose(np.unique(dropped), [0, 1 / 0.9], rtol=1e-6)
    assert abs((dropped == 0).mean() - 0.1) < 0.002
    for axis, size in enumerate(ONES.shape):  # rows and columns vary as coin tosses would
        np.testing.assert_allclose((dropped == 0).mean(axis).std(), (0.09 / size) ** 0.5, rtol=0.15)


def test_masks_are_independent_across_calls_keys_and_neighbours():
    first, second = Dropout(0.5, jax.random.key(0)), Dropout(0.5, jax.random.key(1))
    mask = first(ONES)
    masks = [mask, first(ONES), second(ONES), np.roll(mask, 1, 0), np.roll(mask, 1, 1)]
    np.testing.assert_allclose(np.corrcoef([np.ravel(each) for each in masks]), np.eye(5), atol=0.01)


def test_without_a_key_it_does_nothing():
    assert Dropout(0.5)(ONES) is ONES
