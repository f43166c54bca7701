"""Every mesh gives one device's result, for both papers."""

import functools

import chex
import jax
import numpy as np
import pytest

from nlg_jax.errors import UsageError
from nlg_jax.settings import TINY
from nlg_jax.training.mesh import AXES, make_mesh
from nlg_jax.training.optimiser import make_optimiser
from nlg_jax.training.step import Steps, parameters
from nlg_jax.training.trainable import Plan
from planet_jax.backbone import Backbone
from planet_jax.trainable import PlanetTrainable
from tests import made_up, made_up_pairs
from transsent_jax import backbone as pairs
from transsent_jax.batches import Clause, Triple
from transsent_jax.head_batches import make_heads
from transsent_jax.trainables import HeadTrainable, JudgeTrainable, TransSentTrainable

BATCH = 16


@pytest.fixture(scope="module")
def trainables(tmp_path_factory):
    texts, rows = made_up.splits(train=60), made_up_pairs.splits(train=60)
    bart = Backbone.fetch(TINY, [row["target"] for row in texts["train"]])
    bert = pairs.Backbone.fetch(TINY, list(made_up_pairs.TAILS), rows["train"]).with_words_of(rows["train"])
    config, rng = made_up_pairs.tiny_config("dialogue", model__dropout=0.0), np.random.default_rng(0)
    clauses = [
        Clause(rng.normal(size=(5, 64)), each) for each in bert.labels(pairs.clauses_of(rows["train"]), 10)
    ]
    triples = list(map(Triple, clauses[::2], rng.integers(5, size=60), clauses[1::2]))
    planet = made_up.tiny_config("no_mask", model__dropout=0.0)
    return {
        "planet": PlanetTrainable(planet, texts, bart, tmp_path_factory.mktemp("cache")),
        "transsent": TransSentTrainable(config, {"train": triples, "validation": triples}, bert),
        "judge": JudgeTrainable(config, rows, bert),
        "heads": HeadTrainable(
            config,
            {name: make_heads(each, bert, config) for name, each in rows.items()},
            bert.vocabulary.size,
        ),
    }


@pytest.fixture(scope="module")
def ten_steps(trainables):
    @functools.cache
    def run(name, shape=(1, 1, 1), accumulate=1, remat=False):
        trainable, mesh = trainables[name], make_mesh(dict(zip(AXES, shape, strict=True)), BATCH, accumulate)
        model = trainable.build()
        model.set_attributes(remat=remat, raise_if_not_found=False)
        steps = Steps(
            model, trainable.loss, make_optimiser(1e-4, 0.01, trainable.is_new, 1), mesh, 0, accumulate
        )
        state, log = steps.start(parameters(model)), []
        for step, batch in enumerate(trainable.train_batches(Plan(10, BATCH, steps.shards), 0)):
            state, metrics = steps.train(state, batch, np.int32(step))
            log.append(jax.device_get(metrics))
        return log, state

    return run


def assert_same(ours, alone):
    chex.assert_trees_all_close(ours[0], alone[0], rtol=1e-4, atol=1e-5)
    chex.assert_trees_all_close(*jax.device_get((ours[1].params, alone[1].params)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("shape", [(8, 1, 1), (1, 8, 1), (2, 2, 2)])
@pytest.mark.parametrize("name", ["planet", "transsent"])
def test_eight_devices_match_one(ten_steps, name, shape):
    assert_same(ten_steps(name, shape), ten_steps(name))


@pytest.mark.parametrize("name", ["planet", "judge", "heads"])
def test_accumulation_and_rematerialisation_change_nothing(ten_steps, name):
    assert_same(ten_steps(name, (1, 2, 2), accumulate=2, remat=True), ten_steps(name))


@pytest.mark.parametrize("name", ["planet", "transsent"])
@pytest.mark.parametrize(("shape", "most"), [((1, 8, 1), 0.14), ((2, 2, 2), 0.36)])
def test_each_device_holds_its_share_of_the_state(ten_steps, name, shape, most):
    arrays = jax.tree.leaves(ten_steps(name, shape)[1])
    assert sum(x.addressable_shards[3].data.nbytes for x in arrays) < most * sum(x.nbytes for x in arrays)


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [
        ({"data": -1}, (8, 1, 1)),
        ({"data": -1, "fsdp": -1}, (1, 8, 1)),
        ({"data": -1, "tensor": 2}, (4, 1, 2)),
    ],
)
def test_an_axis_takes_the_remaining_devices(sizes, shape):
    assert tuple(make_mesh(sizes, 8).shape.values()) == shape


@pytest.mark.parametrize(
    ("sizes", "batch", "accumulate", "advice"),
    [
        ({"data": -1}, 6, 1, "can be 1, 2, 3, 6; or all devices take a batch size that is a multiple of 8"),
        ({"data": -1, "fsdp": 3}, 24, 1, "can be 1, 2, 3, 4, 6, 8;"),
        ({"data": 4, "tensor": 4}, 8, 1, "4 × 1 × 4 .* does not fit 8 device"),
        ({"data": -1}, 8, 4, "can be 1, 2; .* multiple of 32"),
    ],
)
def test_a_mesh_that_does_not_fit_says_what_would(sizes, batch, accumulate, advice):
    with pytest.raises(UsageError, match=advice):
        make_mesh(sizes, batch, accumulate)
