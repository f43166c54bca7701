"""What the baselines share that read a head with an LSTM of their own, and write its tail."""

import abc
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from nlg_jax.backbones.dropout import Dropout
from nlg_jax.decoding.sampler import Decoder
from nlg_jax.stages import MAIN
from nlg_jax.training.trainable import Terms
from transsent_jax.backbone import Records
from transsent_jax.head_batches import draw_noise
from transsent_jax.lanes import Lanes, lanes_needed, lay_out
from transsent_jax.stored_run import StoredRun
from transsent_jax.trainables import Annealed, ClauseTrainable
from transsent_jax.training import Training
from transsent_jax.vocabulary import START, Tokens
from transsent_jax.writer import TailWriter


class Inputs(NamedTuple):
    heads: Any  # [examples, length], and START in padding
    markers: Any  # [examples]
    noise: Any  # [examples, noise_size]


class Batch(NamedTuple):
    inputs: Inputs
    tails: Any  # as the heads
    lanes: Lanes  # the tails again
    real: Any
    kl_weight: Any


class TailModel(nnx.Module):
    """A `Decoder` of `Inputs`, with a loss. It is built from a backbone, a config and `rngs`."""

    @abc.abstractmethod
    def loss(self, batch: Batch, dropout: Dropout, config: ConfigDict) -> Terms: ...


def noise_size(config: ConfigDict) -> int:
    return 2 * config.heads.latent


class Row(NamedTuple):
    head: Tokens
    marker: int
    tail: Tokens
    noise: np.ndarray | None = None


class Layout(NamedTuple):
    length: int
    noise: int

    def draw(self, row: Row, rng: np.random.Generator) -> Row:
        return row._replace(noise=rng.standard_normal(self.noise, np.float32))

    def load(self, row: Row) -> int:
        return len(row.tail)

    def needs(self, rows: Sequence[Row]) -> Sizes:
        longest = max(len(clause) for row in rows for clause in (row.head, row.tail))
        return lanes_needed([row.tail for row in rows], self.length), longest

    def limits(self, examples: int) -> Sizes:
        return examples, self.length

    def collate(self, rows: Sequence[Row], examples: int, sizes: Sizes) -> Batch:
        heads, markers, tails, noise = zip(*rows, strict=True) if rows else ((),) * 4
        inputs = Inputs(
            pad_rows(heads, (examples, sizes[1]), START),
            pad_rows([markers], (1, examples), 0)[0],
            pad_rows(noise, (examples, self.noise), 0, np.float32),
        )
        lanes, real = lay_out(tails, self.length, sizes[0]), np.arange(examples) < len(rows)
        return Batch(inputs, pad_rows(tails, (examples, sizes[1]), START), lanes, real, np.float32(1))


class TailTrainable(Annealed, ClauseTrainable):
    def __init__(self, kind: type[Any], training: Training) -> None:
        self._kind, self._config, self._backbone = kind, training.config, training.backbone
        layout = Layout(self._config.model.positions + 1, noise_size(self._config))
        pairs = training.examples(self._pairs)
        super().__init__(layout, pairs["train"], pairs["validation"], self._config.seed, layout.draw)

    def _pairs(self, records: Records) -> list[Row]:
        backbone, positions = self._backbone, self._config.model.positions
        heads, tails = (
            backbone.labels([row[part] for row in records], positions) for part in ("head", "tail")
        )
        return list(map(Row, heads, (backbone.marker_id(row["marker"]) for row in records), tails))

    def build(self) -> TailModel:
        return nnx.jit(lambda rngs: self._kind(self._backbone, self._config, rngs))(
            nnx.Rngs(self._config.seed)
        )

    def loss(self, model: TailModel, batch: Batch, key: Array | None) -> Terms:
        return model.loss(batch, Dropout(self._config.model.dropout, key), self._config)


class BaselineWriter(TailWriter):
    def __init__(self, kind: type[Any], run: StoredRun) -> None:
        super().__init__(run.backbone, run.config, run.head_generator())
        self.model = run.open(MAIN, lambda rngs: kind(run.backbone, run.config, rngs))

    def for_tails(
        self, heads: Sequence[str], markers: Sequence[int], seeds: Sequence[int]
    ) -> tuple[Decoder, Any]:
        positions = self.config.model.positions
        ids = pad_rows(self.backbone.labels(heads, positions), (len(heads), positions + 1), START)
        return self.model, Inputs(ids, np.array(markers), draw_noise(seeds, noise_size(self.config)))


def train(kind: type[TailModel], training: Training) -> None:
    """Heads come from the same VAE or CVAE as TransSent's, so that only the tails differ."""
    training.fit(
        MAIN, training.config, [kind.__name__, training.text_inputs()], lambda: TailTrainable(kind, training)
    )
    training.fit_heads()
