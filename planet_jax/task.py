"""What the commands do with PLANET: set up, train and load."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import files, run_folder, settings
from nlg_jax.backbones import Bart
from nlg_jax.backbones.layers import for_inference
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.errors import UsageError
from nlg_jax.files import Path, to_path
from nlg_jax.stages import MAIN, Stages, training_inputs
from nlg_jax.training.checkpoints import best_model
from planet_jax.backbone import Backbone
from planet_jax.config import RULES, negative_kinds
from planet_jax.model import Planet
from planet_jax.writer import Writer

Records = Sequence[Mapping[str, Any]]


def schedules(config: ConfigDict) -> list[str]:
    """The config's sections that train something."""
    return ["train"]


def set_up(config: ConfigDict, splits: Mapping[str, Records], folder: Path) -> None:
    """Starts a new run's folder, or stops if the config cannot work with its BART."""
    if config.train.start_from:
        earlier = to_path(config.train.start_from)
        backbone = Backbone.stored(earlier, run_folder.read_config(earlier, "planet").model.pretrained)
        if backbone.name != config.model.pretrained:
            raise UsageError(f"train.start_from={earlier} needs model.pretrained={backbone.name}")
        if _parts(run_folder.read_config(earlier)) != _parts(config):
            raise UsageError(f"the weights in {earlier} do not load into this model: it is another system")
        if not files.children(earlier / run_folder.CHECKPOINTS):
            raise UsageError(f"{earlier} has no checkpoint yet; run the training command first")
    else:
        texts = (record[field] for record in splits["train"] for field in ("statement", "target"))
        backbone = Backbone.fetch(config.model.pretrained, texts)
    _check_lengths(config, backbone)
    backbone.store(folder)


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages) -> None:
    from nlg_jax.training import loop  # loading a run needs neither TensorBoard nor Grain
    from planet_jax.trainable import PlanetTrainable

    def work(folder: Path) -> None:
        backbone = Backbone.stored(folder, config.model.pretrained)
        loop.train(PlanetTrainable(config, splits, backbone, folder / run_folder.CACHE), config, folder)

    stages.do(MAIN, [training_inputs(config, MAIN), config.model.to_dict(), config.loss.to_dict()], work)


def load(folder: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Writer:
    folder = to_path(folder)
    config = run_folder.read_config(folder, "planet")
    settings.update(config, overrides)
    settings.check(config, RULES)
    backbone = Backbone.stored(folder, config.model.pretrained)
    _check_lengths(config, backbone)
    return Writer(restore(folder, backbone, config), backbone.vocabulary, config)


def restore(folder: Path, backbone: Backbone, config: ConfigDict) -> Planet:
    dtype = compute_dtype(config.model.dtype)
    return for_inference(
        best_model(folder, lambda rngs: Planet(Bart(backbone.config, dtype=dtype, rngs=rngs), config, rngs))
    )


def _parts(config: ConfigDict) -> tuple[bool, ...]:
    return config.model.selection, bool(config.loss.bow_weight), bool(negative_kinds(config.loss))


def _check_lengths(config: ConfigDict, backbone: Backbone) -> None:
    positions = backbone.config.max_position_embeddings
    limits = {
        "model.max_source_tokens": positions,
        "model.max_target_tokens": positions,
        "decode.max_tokens": positions - 2,  # the prompt takes three, and the last token is never read
    }
    for key, limit in limits.items():
        if config[key] > limit:
            raise UsageError(f"{key} must be at most {limit} for {backbone.name}, not {config[key]}")
