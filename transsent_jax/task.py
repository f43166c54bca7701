"""What the commands do with TransSent: set up, train and load."""

import functools
import importlib
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import exports, run_folder, settings
from nlg_jax.backbones import gpt2_choice
from nlg_jax.errors import UsageError
from nlg_jax.files import Path, to_path
from nlg_jax.stages import Stages, finished_key
from transsent_jax.backbone import Backbone, Records
from transsent_jax.config import (
    ADVERSARIAL,
    BASELINES,
    DIALOGUE,
    ENCODER,
    FLUENT,
    HEADS,
    JUDGE,
    RULES,
    TRANSFER,
    default_config,
    objection,
)
from transsent_jax.marker_judge import pair_width
from transsent_jax.stored_run import StoredRun
from transsent_jax.writer import Writer


def schedules(config: ConfigDict) -> list[str]:
    """The config's sections that train something."""
    return [
        "train",
        ENCODER,
        JUDGE,
        *[HEADS] * (config.task != TRANSFER),
        *[ADVERSARIAL] * (config.system == "leakgan"),
        *[FLUENT] * (config.system == FLUENT),
    ]


def set_up(config: ConfigDict, splits: Mapping[str, Records], folder: Path) -> None:
    """Starts a new run's folder, or stops if the config cannot work with its data and its BERT."""
    train = list(splits["train"])
    if config.task == DIALOGUE and "context" not in train[0]:
        raise UsageError("task=dialogue needs data with a context; start from configs/dialogue.py")
    seen = {record["marker"] for record in train}
    markers = [marker for marker in dict.fromkeys(config.data.markers) if marker in seen]
    if config.train.start_from:
        backbone = _earlier_backbone(config)
    else:
        backbone = Backbone.fetch(config.model.pretrained, markers, train)
    for name, records in splits.items():
        if unknown := {record["marker"] for record in records} - set(backbone.markers):
            origin = "train.start_from" if config.train.start_from else "the train split"
            raise UsageError(
                f"the {name} split has the marker {min(unknown)}, but {origin} has only "
                f"{', '.join(backbone.markers)}; leave it out with data.markers"
            )
    if pair_width(config.model.positions) > backbone.config.max_position_embeddings:
        limit = (backbone.config.max_position_embeddings - pair_width(0)) // 2
        raise UsageError(f"model.positions must be at most {limit} for {backbone.name}")
    if config.system == FLUENT:
        gpt2_choice.fetch(config.fluent.pretrained)
    backbone.with_words_of(train).store(folder)


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages) -> None:
    from transsent_jax.training import Training  # loading a run needs neither TensorBoard nor Grain

    training = Training(config, splits, stages)
    training.fit_judge(ENCODER)
    _system(config).train(training)
    training.fit_judge(JUDGE)


def load(folder: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Writer:
    folder = run_folder.locate(folder)
    config = run_folder.read_config(folder, "transsent", default_config())
    settings.update(config, overrides)
    settings.check(config, RULES)
    if reason := objection(config.system, config):
        raise UsageError(reason)
    run = StoredRun(folder, config)
    writer = _system(config).load(run)
    writer.open_encoder = functools.cache(lambda: run.judge(ENCODER))
    return writer


def export(config: ConfigDict, run: Path, output: Path) -> dict[str, Any]:
    """Writes the main model and its words. transformers has no config for it."""
    exports.write_weights(run, output)
    Backbone.stored(run, config.model.pretrained).without_rare_words().store(output)
    return {}


def _system(config: ConfigDict) -> ModuleType:
    """The module with its `train` and `load`. Only a name from the table is ever imported."""
    modules = {FLUENT: "fluent"} | {name: f"baselines.{each.module}" for name, each in BASELINES.items()}
    return importlib.import_module(f"transsent_jax.{modules.get(config.system, 'system')}")


def _earlier_backbone(config: ConfigDict) -> Backbone:
    folder = to_path(config.train.start_from)
    earlier = run_folder.read_config(folder, "transsent")
    if {config.system, earlier.system} & BASELINES.keys() and (earlier.system, earlier.task) != (
        config.system,
        config.task,
    ):
        raise UsageError(
            f"train.start_from={folder} is {earlier.system} for {earlier.task}, whose weights do not fit"
        )
    if finished_key(folder, JUDGE) is None and not run_folder.is_export(folder):
        raise UsageError(f"train.start_from={folder} has not finished training")
    keys = ["model.pretrained", "model.width", "model.positions"]
    for key in keys + (["heads.width", "heads.latent"] if earlier.task == config.task != TRANSFER else []):
        if earlier[key] not in (config[key], settings.LOCAL):
            raise UsageError(f"train.start_from={folder} needs {key}={earlier[key]}")
    return Backbone.stored(folder, config.model.pretrained)
