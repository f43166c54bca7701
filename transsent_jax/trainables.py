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
from transsent_jax.head_batches import Head, HeadBatch, HeadLayout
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


class ClauseTrainable(Trainable):
    """How TransSent and the baselines that complete a head are trained."""

    def is_new(self, parameter: str) -> bool:
        """Only LSTMs and their words take the higher rate, at which the rest would ignore the head."""
        return parameter.startswith(("decoder.tokens.", "decoder.lstm.", "reader"))

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        """A tie, so the last checkpoint wins. At the lowest loss, greedy tails are still stock phrases."""
        return 0.0


class TransSentTrainable(Batches, ClauseTrainable):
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

    def loss(self, model: TransSent, batch: Batch, key: Array | None) -> Terms:
        return transsent_loss(model, batch, key, self._config)


class Annealed(Batches):
    """For batches with a `kl_weight`, which rises from 0 to 1."""

    def train_batches(self, plan: Any, start: int) -> Iterator[Any]:
        for step, batch in enumerate(super().train_batches(plan, start), start):
            share = np.float32(min(step / plan.steps / KL_ANNEALING_SHARE, 1))
            yield batch._replace(kl_weight=batch.kl_weight * share)


class HeadTrainable(Annealed, Trainable):
    def __init__(
        self, config: ConfigDict, splits: Mapping[str, Sequence[Head]], vocab_size: int, length: int = 0
    ) -> None:
        """`length` is the most labels of an example, by default a clause's."""
        self._config, self._size, self._given = config, vocab_size, len(splits["train"][0].given)
        layout = HeadLayout(config, length or config.model.positions + 1, self._given)
        super().__init__(layout, splits["train"], splits["validation"], config.seed, layout.draw)

    def build(self) -> HeadGenerator:
        config = self._config
        return nnx.jit(lambda rngs: HeadGenerator(self._size, config, rngs, self._given))(
            nnx.Rngs(config.seed)
        )

    def is_new(self, parameter: str) -> bool:
        return False

    def loss(self, model: HeadGenerator, batch: HeadBatch, key: Array | None) -> Terms:
        return head_loss(model, batch, key, self._config)
