import jax
import numpy as np
import pytest
from flax import nnx

from nlg_jax.settings import TINY
from planet_jax.backbone import Backbone
from planet_jax.model import Planet
from tests import made_up


@pytest.fixture(scope="session")
def bart_vocabulary():
    return Backbone.fetch("facebook/bart-base", []).vocabulary


@pytest.fixture(scope="session")
def backbone():
    return Backbone.fetch(TINY, [row["target"] for row in made_up.records(50, 0)])


@pytest.fixture(scope="session")
def random_planet(backbone):
    """Every weight is random, even those that start at zero, so that every path matters."""
    graph, state = nnx.split(Planet(backbone.build("float32", 0), made_up.tiny_config(), nnx.Rngs(0)))
    rng = np.random.default_rng(0)
    return nnx.merge(graph, jax.tree.map(lambda x: x + rng.normal(0, 0.1, x.shape).astype("float32"), state))
