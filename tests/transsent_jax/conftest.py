import jax
import numpy as np
import pytest
from flax import nnx

from nlg_jax.settings import TINY
from tests import made_up_pairs
from transsent_jax.backbone import Backbone


@pytest.fixture(scope="session")
def pair_backbone():
    records = made_up_pairs.records(100, 0)
    return Backbone.fetch(TINY, list(made_up_pairs.TAILS), records).with_words_of(records)


@pytest.fixture(scope="session")
def randomised():
    """Builds a model in which no weight is zero or an identity, so that every path matters."""

    def build(make):
        graph, shapes = nnx.split(nnx.eval_shape(lambda: make(nnx.Rngs(0))))
        rng = np.random.default_rng(0)
        return nnx.merge(
            graph, jax.tree.map(lambda x: jax.numpy.float32(rng.normal(0, 0.1, x.shape)), shapes)
        )

    return build
