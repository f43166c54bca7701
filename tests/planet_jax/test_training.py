"""Packing and compiling change nothing, and variants change what they should."""

import dataclasses

import chex
import jax
import numpy as np
import optax
import pytest
from flax import nnx

from nlg_jax.training.mesh import make_mesh
from nlg_jax.training.step import Steps, parameters, summarise
from nlg_jax.training.trainable import Plan
from planet_jax.config import NEGATIVES
from planet_jax.model import Planet
from planet_jax.trainable import PlanetTrainable
from tests import made_up


@pytest.fixture(scope="module")
def make_trainable(backbone, tmp_path_factory):
    cache, splits = tmp_path_factory.mktemp("cache"), made_up.splits(train=100)
    splits["train"][0]["keyphrases"] = []
    return lambda *variants, **values: PlanetTrainable(
        made_up.tiny_config(*variants, **values), splits, backbone, cache
    )


def make_steps(model, loss):
    steps = Steps(model, loss, optax.sgd(0.1), make_mesh({"data": 1}, 8), seed=0)
    return steps, steps.start(jax.tree.map(np.array, parameters(model)))


def test_packed_equals_padded(make_trainable, random_planet):
    trainable = make_trainable(model__dropout=0.0)

    def two_steps(packed):
        steps, state = make_steps(random_planet, trainable.loss)
        for batch in trainable.train_batches(Plan(2, 8, 1), 0):
            assert batch.sizes.decoder_tokens < batch.texts[0].size
            if not packed:
                loose = dict.fromkeys(("decoder_tokens", "target_tokens", "source_tokens"))
                batch = dataclasses.replace(batch, sizes=batch.sizes._replace(**loose))
            state, metrics = steps.train(state, batch, 0)
        return jax.device_get((metrics, state.params))

    chex.assert_trees_all_close(two_steps(packed=True), two_steps(packed=False), atol=1e-5, rtol=0)


def test_a_batch_depends_on_the_seed_and_the_step_alone(make_trainable):
    plan = Plan(30, 8, 1)
    whole = list(make_trainable().train_batches(plan, 0))
    chex.assert_trees_all_equal(whole[17:], list(make_trainable().train_batches(plan, 17)))
    other_seed = next(make_trainable("no_mask", seed=1).train_batches(plan, 0))
    assert not np.array_equal(whole[0].source, other_seed.source)


def test_random_negatives_give_few_shapes(make_trainable):
    assert len({batch.sizes for batch in make_trainable().train_batches(Plan(1000, 8, 1), 0)}) <= 5


def test_the_step_is_traced_a_few_times_in_a_long_run(make_trainable, random_planet):
    trainable = make_trainable("fullseq2seq")
    model = nnx.clone(random_planet)
    model.scorer = model.planner = model.selection = None
    chex.clear_trace_counter()
    steps, state = make_steps(model, chex.assert_max_traces(trainable.loss, n=4))
    batches = list(trainable.train_batches(Plan(300, 8, 1), 0))
    assert len({int((batch.texts != 1).sum()) for batch in batches}) > 10
    for step, batch in enumerate(batches):
        state, metrics = steps.train(state, batch, np.int32(step))
    chex.assert_tree_all_finite((state, metrics))


def test_validation_counts_each_example_once_whatever_the_batch(make_trainable, random_planet):
    trainable = make_trainable("no_mask")
    steps, state = make_steps(random_planet, trainable.loss)

    def validate(batch_size):
        terms = [
            steps.validate(state.params, b) for b in trainable.validation_batches(Plan(1, batch_size, 1))
        ]
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *terms)
        assert joined["contrastive"].size.sum() == 20
        return summarise(joined)

    chex.assert_trees_all_close(validate(8), validate(20), atol=1e-5)


@pytest.mark.parametrize(
    ("variant", "parts", "terms", "texts"),
    [
        ("planet", "planner scorer selection", "bow contrastive generation", 5),
        ("no_cl", "planner selection", "bow generation", 1),
        ("no_sel", "planner", "bow generation", 1),
        ("no_bow", "selection", "generation", 1),
        ("fullseq2seq", "", "generation", 1),
        *(
            (name, "planner scorer selection", "bow contrastive generation", 4)
            for name in (f"no_{kind}" for kind in NEGATIVES)
        ),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_variants(make_trainable, variant, parts, terms, texts, dtype):
    trainable = make_trainable(variant, model__dtype=dtype)
    model = nnx.eval_shape(trainable.build)
    batch = jax.tree.map(lambda x: x[0], next(trainable.validation_batches(Plan(1, 8, 1))))
    losses = jax.eval_shape(trainable.loss, model, batch, jax.random.key(0))
    assert sorted(parameters(model)) == ["bart", *parts.split()]
    assert sorted(losses) == terms.split()
    chex.assert_shape(batch.texts, (8, texts, None))
    chex.assert_type([*jax.tree.leaves(model), *(term.total for term in losses.values())], np.float32)


def test_bfloat16_gradients_follow_float32(make_trainable, random_planet):
    def step_taken(dtype):
        trainable = make_trainable("no_mask", model__dtype=dtype)
        model = nnx.merge(nnx.graphdef(nnx.eval_shape(trainable.build)), parameters(random_planet))
        steps, state = make_steps(model, trainable.loss)
        state, _ = steps.train(state, next(trainable.train_batches(Plan(1, 8, 1), 0)), 0)
        moves = jax.tree.map(np.subtract, state.params, parameters(model))
        return np.concatenate([move.ravel() for move in jax.tree.leaves(moves)])

    exact, rounded = step_taken("float32"), step_taken("bfloat16")
    assert 0 < np.linalg.norm(exact - rounded) < 0.05 * np.linalg.norm(exact)


class TestSelection(chex.TestCase):
    @pytest.fixture(autouse=True)
    def _models(self, backbone, random_planet):
        self.fresh = Planet(random_planet.bart, made_up.tiny_config(), nnx.Rngs(0))
        self.random = random_planet

    def added(self, model):
        """What selection adds for a source with keyphrases, and for one without."""

        @self.variant
        def run(model, source, hidden):
            packing = model.bart.packing(np.full((2, 3), 7))
            return packing.unpack(model.select(hidden, packing, model.encode(source, None, 4)) - hidden)

        source = np.array([[0, 9, 0, 8, 0, 7, 2], [0, 9, 9, 2, 1, 1, 1]])
        return run(model, source, np.random.default_rng(0).normal(size=(6, 64)).astype("float32"))

    @chex.variants(with_jit=True, without_jit=True)
    def test_adds_nothing_at_step_zero_or_without_keyphrases(self):
        assert not self.added(self.fresh).any()
        with_phrases, without = self.added(self.random)
        chex.assert_shape(without, (3, 64))
        assert with_phrases.all()
        assert not without.any()
