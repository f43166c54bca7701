"""The marker judges, TransSent and the head generators as the train loop sees them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.batches import Batches
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.training.trainable import Terms, Trainable
from transsent_jax import marker_judge
from transsent_jax.backbone import Backbone, Records
from transsent_jax.batches import Batch, Triple, TripleLayout
from transsent_jax.encodings import side_by_side
from transsent_jax.head_batches import HeadBatch, HeadLayout, make_heads
from transsent_jax.head_generator import HeadGenerator, head_loss
from transsent_jax.losses import transsent_loss
from transsent_jax.marker_judge import MarkerJudge, PairBatch, PairLayout
from transsent_jax.model import TransSent

SPLITS = ("train", "validation")
CENTRED_ON = 1024  # examples
KL_ANNEALING_SHARE = 0.5  # of the steps, over which the KL term's weight rises from 0 to 1


class JudgeTrainable(Batches, Trainable):
    is_new = staticmethod(marker_judge.is_new)

    def __init__(self, config: ConfigDict, splits: Mapping[str, Records], backbone: Backbone) -> None:
        self._config, self._backbone, positions = config, backbone, config.model.positions
        train, validation = (marker_judge.make_pairs(splits[name], backbone, positions) for name in SPLITS)
        super().__init__(PairLayout(positions), train, validation, config.seed)

    def build(self) -> MarkerJudge:
        backbone, seed = self._backbone, self._config.seed
        bert = backbone.build(compute_dtype(self._config.model.dtype), seed)
        return MarkerJudge(bert, len(backbone.markers), backbone.edges[1], nnx.Rngs(seed + 1))

    def loss(self, model: MarkerJudge, batch: PairBatch, key: Array | None) -> Terms:
        return marker_judge.marker_loss(model, batch, key, self._config.model.dropout)

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        """The error rate. Cross-entropy rises with a judge's confidence while it is still getting better."""
        return 100 - validation["validation_accuracy"]


class TransSentTrainable(Batches, Trainable):
    def __init__(
        self, config: ConfigDict, splits: Mapping[str, Sequence[Triple]], backbone: Backbone
    ) -> None:
        self._config, self._backbone = config, backbone
        layout = TripleLayout(config.model.positions, backbone.config.hidden_size)
        super().__init__(layout, splits["train"], splits["validation"], config.seed)

    def build(self) -> TransSent:
        config, some = self._config, self.train[:: -(-len(self.train) // CENTRED_ON)]
        model = nnx.jit(lambda rngs: TransSent(self._backbone, config, rngs))(nnx.Rngs(config.seed))
        encodings = [clause.encoding for triple in some for clause in (triple.head, triple.tail)]
        shape = len(encodings), config.model.positions, self._backbone.config.hidden_size
        model.centre[...] = jnp.asarray(side_by_side(encodings, shape).mean(axis=0, dtype=np.float32))
        return model

    def is_new(self, parameter: str) -> bool:
        """Only the LSTM and its words take the higher rate, at which the rest would ignore the head."""
        return parameter.startswith(("decoder.tokens.", "decoder.lstm."))

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        """A tie, so the last checkpoint wins. At the lowest loss, greedy tails are still stock phrases."""
        return 0.0

    def loss(self, model: TransSent, batch: Batch, key: Array | None) -> Terms:
        return transsent_loss(model, batch, key, self._config)


class HeadTrainable(Batches, Trainable):
    def __init__(self, config: ConfigDict, splits: Mapping[str, Records], backbone: Backbone) -> None:
        self._config, self._size, layout = config, backbone.vocabulary.size, HeadLayout(config)
        train, validation = (make_heads(splits[name], backbone, config) for name in SPLITS)
        super().__init__(layout, train, validation, config.seed, layout.draw)

    def build(self) -> HeadGenerator:
        return nnx.jit(lambda rngs: HeadGenerator(self._size, self._config, rngs))(
            nnx.Rngs(self._config.seed)
        )

    def is_new(self, parameter: str) -> bool:
        return False

    def loss(self, model: HeadGenerator, batch: HeadBatch, key: Array | None) -> Terms:
        return head_loss(model, batch, key, self._config)

    def train_batches(self, plan: Any, start: int) -> Iterator[HeadBatch]:
        return (
            batch._replace(
                kl_weight=batch.kl_weight * np.float32(min(step / plan.steps / KL_ANNEALING_SHARE, 1))
            )
            for step, batch in enumerate(super().train_batches(plan, start), start)
        )
