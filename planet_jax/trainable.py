"""PLANET as the train loop sees it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.batches import prefetch, training_order
from input_pipeline.packing import SURVEYED_STEPS, rungs_for
from nlg_jax.backbones import Bart
from nlg_jax.backbones.layers import compute_dtype
from nlg_jax.training.trainable import Plan, Term
from planet_jax import model
from planet_jax.backbone import Backbone
from planet_jax.batches import Batch, Shards, into_shards, make_collator, make_rows
from planet_jax.config import negative_kinds
from planet_jax.examples import Example, make_examples
from planet_jax.losses import planet_loss
from planet_jax.mask_filling import add_mask_negatives
from planet_jax.negatives import Negatives


class PlanetTrainable:
    is_new = staticmethod(model.is_new)

    def __init__(
        self,
        config: ConfigDict,
        splits: Mapping[str, Sequence[Mapping[str, Any]]],
        backbone: Backbone,
        cache: Path,
    ) -> None:
        self._config, self._backbone, self._cache = config, backbone, cache
        self._vocabulary = backbone.vocabulary
        limits = config.model.max_source_tokens, config.model.max_target_tokens
        self._train, self._validation = (
            make_examples(list(splits[name]), self._vocabulary, *limits, name)
            for name in ("train", "validation")
        )
        self._negatives = Negatives(negative_kinds(config.loss), self._train, config.model.max_target_tokens)

    @property
    def train_size(self) -> int:
        return len(self._train)

    def build(self) -> model.Planet:
        planet = model.Planet(self._build_bart(), self._config, nnx.Rngs(self._config.seed + 1))
        if planet.planner is not None:
            bags = (set(sentence) for example in self._train for sentence in example.sentences)
            tokens = np.fromiter(itertools.chain.from_iterable(bags), int)
            counts = np.bincount(tokens, minlength=self._vocabulary.size) * self._vocabulary.is_content
            planet.planner.start_from(planet.bart.tokens, counts)
        return planet

    def loss(self, planet: model.Planet, batch: Batch, key: Array | None) -> dict[str, Term]:
        return planet_loss(planet, batch, key, self._config)

    def train_batches(self, plan: Plan, start: int) -> Iterator[Batch]:
        order = training_order(self.train_size, plan.batch_size, plan.steps, self._config.seed)
        if "mask" in self._negatives.kinds:
            first_epoch = order[: -(-self.train_size // plan.batch_size)]
            seen = sorted({index for step in first_epoch for index, _ in step})
            self._fill_masks([self._train[index] for index in seen] + self._validation)
        steps = order.map(lambda visits: self._shards(self._train, visits, plan))
        rungs = rungs_for(plan.steps)
        return prefetch(steps[start:].map(self._collator(list(steps[:SURVEYED_STEPS]), rungs, plan)))

    def validation_batches(self, plan: Plan) -> Iterator[Batch]:
        """The same batches every time, so that validation losses can be compared."""
        visits = [(index, 0) for index in range(len(self._validation))]
        starts = range(0, len(visits), plan.batch_size)
        steps = [self._shards(self._validation, visits[at : at + plan.batch_size], plan) for at in starts]
        return map(self._collator(steps, 1, plan), steps)

    def _build_bart(self) -> Bart:
        return self._backbone.build(compute_dtype(self._config.model.dtype), self._config.seed)

    def _fill_masks(self, examples: Sequence[Example]) -> None:
        key = (self._backbone.name, self._config.seed)
        add_mask_negatives(examples, self._vocabulary, self._build_bart, key, self._cache)

    def _shards(self, examples: Sequence[Example], visits: Sequence[tuple[int, int]], plan: Plan) -> Shards:
        rngs = (np.random.default_rng((self._config.seed, *visit)) for visit in visits)
        rows = [
            make_rows(examples[index], self._vocabulary, self._negatives, rng)
            for (index, _), rng in zip(visits, rngs, strict=True)
        ]
        return into_shards(rows, plan.shards)

    def _collator(self, survey: Sequence[Shards], rungs: int, plan: Plan) -> Callable[[Shards], Batch]:
        return make_collator(survey, rungs, plan.batch_size // plan.shards, self._vocabulary, self._config)
