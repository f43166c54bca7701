"""What both sides work on: the same records, in models of the same shape with random weights."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
import transformers
from flax import nnx
from ml_collections import ConfigDict

from benchmarks import synthetic
from input_pipeline.packing import round_up
from input_pipeline.rows import Record
from nlg_jax.backbones import Bart, BartConfig
from nlg_jax.backbones.layers import VOCABULARY_MULTIPLE, Model, for_inference
from nlg_jax.settings import TINY
from nlg_jax.training.step import parameters
from planet_jax.backbone import TINY_CONFIG, Backbone
from planet_jax.config import default_config
from planet_jax.model import Planet
from planet_jax.vocabulary import Vocabulary

T = TypeVar("T")

SYNTHETIC_RECORDS = 1024


@dataclasses.dataclass(frozen=True)
class Workload:
    description: str
    records: list[Record]
    backbone: Backbone
    shape: BartConfig

    @property
    def vocabulary(self) -> Vocabulary:
        return self.backbone.vocabulary

    @classmethod
    def make(cls, data: Path | None, tiny: bool) -> Self:
        shape = TINY_CONFIG if tiny else BartConfig()
        if data is None:
            words = synthetic.content_words(shape.vocab_size)
            records = synthetic.make_records(words, SYNTHETIC_RECORDS)
            backbone = Backbone(TINY, shape, synthetic.make_tokenizer(words))
        else:
            from input_pipeline.records import read_records  # a bare machine lacks its libraries

            records = read_records(data / "train.jsonl", ("statement", "target"), ("keyphrases",))
            name = TINY if tiny else default_config().model.pretrained
            backbone = Backbone.fetch(name, (record["target"] for record in records))
        model, origin = "A tiny BART" if tiny else "BART-base", data.resolve().name if data else "synthetic"
        description = f"{model} with random weights, on {len(records):,} {origin} records"
        return cls(description, records, backbone, backbone.config)

    def keeping(self, inputs: str | None) -> Self:
        """Only the tenth of the records with the fewest words in their input, or the most."""
        if inputs is None:
            return self
        ranked = sorted(
            self.records, key=lambda row: len(" ".join([row["statement"], *row["keyphrases"]]).split())
        )
        tenth = ranked[:: 1 if inputs == "short" else -1][: -(-len(ranked) // 10)]
        return dataclasses.replace(
            self, records=tenth, description=f"{self.description}, the {inputs}est tenth"
        )

    def planet(self, config: ConfigDict, dtype: str, rngs: nnx.Rngs) -> Planet:
        return Planet(Bart(self.shape, dtype=jnp.dtype(dtype), rngs=rngs), config, rngs)

    def torch_config(self, config: ConfigDict) -> transformers.BartConfig:
        # The peer's table is padded as ours is: a GPU's fastest kernels need an aligned size.
        shape = dataclasses.replace(
            self.shape, vocab_size=round_up(self.shape.vocab_size, VOCABULARY_MULTIPLE)
        )
        return transformers.BartConfig(
            **dataclasses.asdict(shape),
            dropout=config.model.dropout,
            activation_dropout=config.model.dropout,
            attention_dropout=0.0,
            forced_eos_token_id=None,
            attn_implementation="sdpa",
        )


def random_weights(model: T) -> T:
    """Fills an abstract model from NumPy, because compiling the initialisers takes long."""
    rng = np.random.default_rng(0)

    def fill(path: jax.tree_util.KeyPath, weight: Any) -> jax.Array:
        is_norm_scale = path[-1].key == "scale"
        return jnp.array(is_norm_scale + 0.07 * (rng.random(weight.shape, np.float32) - 0.5))

    return nnx.merge(nnx.graphdef(model), jax.tree.map_with_path(fill, parameters(cast(nnx.Module, model))))


def ready_to_infer(build: Callable[[nnx.Rngs], Model]) -> Model:
    """As a stored run opens, but with random weights."""
    return for_inference(random_weights(nnx.eval_shape(lambda: build(nnx.Rngs(0)))))


def spread_over(items: Sequence[T], scores: Sequence[float], count: int) -> list[T]:
    """`count` items at evenly spaced quantiles of `scores`, so that a few stand for all."""
    order = np.argsort(scores, kind="stable")
    return [items[order[int((rank + 0.5) * len(items) / count)]] for rank in range(count)]
