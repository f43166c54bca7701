"""PLANET as the train loop sees it."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.batches import Batches, Plan
from nlg_jax.backbones import Bart
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.files import Path
from nlg_jax.training.trainable import Terms, Trainable
from planet_jax import model
from planet_jax.backbone import Backbone
from planet_jax.batches import Batch, RowsLayout, make_rows
from planet_jax.config import negative_kinds
from planet_jax.examples import Example, MakeExamples, make_examples
from planet_jax.losses import planet_loss
from planet_jax.mask_filling import add_mask_negatives
from planet_jax.negatives import Negatives


class PlanetTrainable(Batches, Trainable):
    is_new = staticmethod(model.is_new)

    def __init__(
        self,
        config: ConfigDict,
        splits: Mapping[str, Sequence[Mapping[str, Any]]],
        backbone: Backbone,
        cache: Path,
        kind: type[model.Planet] = model.Planet,
        examples: MakeExamples = make_examples,
    ) -> None:
        self._config, self._backbone, self._cache = config, backbone, cache
        self._vocabulary, self._kind = backbone.vocabulary, kind
        limits = config.model.max_source_tokens, config.model.max_target_tokens
        train, validation = (
            examples(list(splits[name]), self._vocabulary, *limits, name) for name in ("train", "validation")
        )
        self._negatives = Negatives(negative_kinds(config.loss), train, config.model.max_target_tokens)
        super().__init__(
            RowsLayout.of(self._vocabulary, config),
            train,
            validation,
            config.seed,
            lambda example, rng: make_rows(example, self._vocabulary, self._negatives, rng),
        )

    def build(self) -> model.Planet:
        planet = self._kind(self._build_bart(), self._config, nnx.Rngs(self._config.seed + 1))
        if planet.planner is not None:
            bags = (set(sentence) for example in self.train for sentence in example.sentences)
            tokens = np.fromiter(itertools.chain.from_iterable(bags), int)
            counts = np.bincount(tokens, minlength=self._vocabulary.size) * self._vocabulary.is_content
            planet.planner.start_from(planet.bart.tokens, counts)
        return planet

    def loss(self, planet: model.Planet, batch: Batch, key: Array | None) -> Terms:
        return planet_loss(planet, batch, key, self._config)

    def train_batches(self, plan: Plan, start: int) -> Iterator[Batch]:
        if "mask" in self._negatives.kinds:
            first_epoch = self.order(plan)[: -(-self.train_size // plan.batch_size)]
            seen = sorted({index for step in first_epoch for index, _ in step})
            self._fill_masks([*(self.train[index] for index in seen), *self.validation])
        return super().train_batches(plan, start)

    def _build_bart(self) -> Bart:
        return self._backbone.build(compute_dtype(self._config.model.dtype), self._config.seed)

    def _fill_masks(self, examples: Sequence[Example]) -> None:
        key = (self._backbone.name, self._config.seed)
        add_mask_negatives(examples, self._vocabulary, self._build_bart, key, self._cache)
