"""TransSent itself as a system."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from ml_collections import ConfigDict

from nlg_jax.backbones import Bert
from nlg_jax.decoding.sampler import Decoder
from nlg_jax.inference import map_arrays
from nlg_jax.stages import MAIN
from transsent_jax import encodings
from transsent_jax.backbone import Backbone
from transsent_jax.config import ENCODER
from transsent_jax.contrast import Contrasted
from transsent_jax.head_generator import HeadGenerator
from transsent_jax.model import TransSent
from transsent_jax.stored_run import StoredRun
from transsent_jax.writer import TailWriter

if TYPE_CHECKING:
    from transsent_jax.training import Training

_transfer = jax.jit(TransSent.transfer)


class TransSentWriter(TailWriter):
    def __init__(
        self,
        bert: Bert,
        model: TransSent,
        heads: HeadGenerator | None,
        backbone: Backbone,
        config: ConfigDict,
    ) -> None:
        super().__init__(backbone, config, heads)
        self.bert, self.model = bert, model
        self.decoder: Decoder = model.decoder

    def for_tails(
        self, heads: Sequence[str], markers: Sequence[int], seeds: Sequence[int]
    ) -> tuple[Decoder, Any]:
        return self.decoder, self._vectors(heads, [markers])[0]

    def for_sampling(
        self, heads: Sequence[str], markers: Sequence[int], seeds: Sequence[int]
    ) -> tuple[Decoder, Any]:
        if not self.config.decode.contrast:
            return self.for_tails(heads, markers, seeds)
        each = self._vectors(heads, [[marker] * len(heads) for marker in range(len(self.markers))])
        own = each[markers, range(len(heads))]
        return Contrasted(self.decoder, self.config.decode.contrast), (own, each.mean(axis=0))

    def _vectors(self, heads: Sequence[str], choices: Sequence[Sequence[int]]) -> np.ndarray:
        """[choices, heads, width], where each choice has a marker for each head."""
        positions = self.config.model.positions
        rows = encodings.clause_rows(heads, self.backbone, positions, "heads")
        encoded = encodings.encode(self.bert, rows, positions)
        return np.stack([translated_vectors(self.model, encoded, markers, positions) for markers in choices])


def translated_vectors(
    model: TransSent, heads: Sequence[np.ndarray], markers: Sequence[int], positions: int
) -> np.ndarray:
    joined = encodings.side_by_side(heads, (len(heads), positions, heads[0].shape[1]))
    return map_arrays(_transfer, model, joined, np.array(markers))


def train(training: "Training", epochs: float | None = None) -> None:
    from transsent_jax.trainables import TransSentTrainable  # loading a run does not need Grain

    config = copy.deepcopy(training.config)
    config.train.epochs = epochs or config.train.epochs
    inputs = [training.keys[ENCODER], config.model.to_dict(), config.loss.to_dict()]
    training.fit(
        MAIN, config, inputs, lambda: TransSentTrainable(config, training.triples(), training.backbone)
    )
    training.fit_heads()


def load(run: StoredRun) -> TransSentWriter:
    return TransSentWriter(
        run.judge(ENCODER).bert, open_model(run), run.head_generator(), run.backbone, run.config
    )


def open_model(run: StoredRun) -> TransSent:
    return run.open(MAIN, lambda rngs: TransSent(run.backbone, run.config, rngs))
