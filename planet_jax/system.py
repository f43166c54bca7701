"""PLANET and its ablations as a system. The baselines that are built on BART reuse its parts."""

from collections.abc import Mapping

from ml_collections import ConfigDict

from nlg_jax.backbones import Bart
from nlg_jax.backbones.layers import for_inference
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.files import Path
from nlg_jax.stages import MAIN, Stages
from nlg_jax.training.checkpoints import best_model
from planet_jax.backbone import Backbone
from planet_jax.examples import MakeExamples, make_examples
from planet_jax.model import Planet
from planet_jax.texts import Records
from planet_jax.writer import Writer


def train(
    config: ConfigDict,
    splits: Mapping[str, Records],
    stages: Stages,
    backbone: Backbone,
    kind: type[Planet] = Planet,
    examples: MakeExamples = make_examples,
    stage: str = MAIN,
) -> None:
    from planet_jax.trainable import PlanetTrainable  # loading a run does not need Grain

    inputs = [config.model.to_dict(), config.loss.to_dict(), kind.__name__, examples.__name__]
    stages.fit(
        stage, config, inputs, lambda: PlanetTrainable(config, splits, backbone, stages.cache, kind, examples)
    )


def load(config: ConfigDict, folder: Path, backbone: Backbone, kind: type[Planet] = Planet) -> Writer:
    return Writer(restore(config, folder, backbone, kind), backbone.vocabulary, config)


def restore(config: ConfigDict, folder: Path, backbone: Backbone, kind: type[Planet] = Planet) -> Planet:
    dtype = compute_dtype(config.model.dtype)
    return for_inference(
        best_model(folder, lambda rngs: kind(Bart(backbone.config, dtype=dtype, rngs=rngs), config, rngs))
    )
