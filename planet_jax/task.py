"""What the commands do with PLANET: set up, train and load."""

import importlib
import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ml_collections import ConfigDict

from nlg_jax import exports, files, run_folder, settings
from nlg_jax.errors import UsageError
from nlg_jax.files import Path, to_path
from nlg_jax.stages import Stages
from planet_jax import plain_bart, suggestions
from planet_jax.backbone import Backbone
from planet_jax.config import BASELINES, COHERENCE, RULES, default_config, negative_kinds, objection
from planet_jax.texts import Records, TextWriter


def schedules(config: ConfigDict) -> list[str]:
    """The config's sections that train something."""
    main = "hierplan" if config.system == "hierplan" else "train"
    judge = COHERENCE if config.coherence.batch_size else "train"
    return [main, judge] if config.coherence.pretrained else [main]


def set_up(config: ConfigDict, splits: Mapping[str, Records], folder: Path) -> None:
    """Starts a new run's folder, or stops if the config cannot work with its models."""
    from planet_jax import coherence

    if config.train.start_from and config.system in BASELINES:
        raise UsageError(f"{config.system} cannot start from another run; leave out train.start_from")
    if config.train.start_from:
        earlier = to_path(config.train.start_from)
        backbone = Backbone.stored(earlier, run_folder.read_config(earlier, "planet").model.pretrained)
        if backbone.name not in (config.model.pretrained, settings.LOCAL):
            raise UsageError(f"train.start_from={earlier} needs model.pretrained={backbone.name}")
        if _parts(run_folder.read_config(earlier)) != _parts(config):
            raise UsageError(f"the weights in {earlier} do not load into this model: it is another system")
        if not files.children(earlier / run_folder.CHECKPOINTS) and not run_folder.is_export(earlier):
            raise UsageError(f"{earlier} has no checkpoint yet; run the training command first")
    else:
        texts = (record[field] for record in splits["train"] for field in ("statement", "target"))
        backbone = Backbone.fetch(config.model.pretrained, texts)
    _check_lengths(config, backbone)
    coherence.is_available(config)
    backbone.store(folder)


def train(config: ConfigDict, splits: Mapping[str, Records], stages: Stages) -> None:
    from planet_jax import coherence

    _system(config).train(config, splits, stages, Backbone.stored(stages.run, config.model.pretrained))
    suggestions.keep(splits["train"], stages)
    coherence.train(config, splits, stages)


def load(folder: str | os.PathLike[str], overrides: Mapping[str, Any]) -> TextWriter:
    folder = run_folder.locate(folder)
    config = run_folder.read_config(folder, "planet", default_config())
    settings.update(config, overrides)
    settings.check(config, RULES)
    if reason := objection(config.system, config):
        raise UsageError(reason)
    backbone = Backbone.stored(folder, config.model.pretrained)
    _check_lengths(config, backbone)
    suggester = suggestions.Suggester(folder)
    if config.decode.suggest == "always" and not suggester.is_available:
        raise UsageError(f"{folder} holds no training text to take keyphrases from")
    writer = _system(config).load(config, folder, backbone)
    writer.suggest = suggester
    return writer


def export(config: ConfigDict, run: Path, output: Path) -> dict[str, Any]:
    """Writes the main model and its tokenizer. Returns transformers' config, if it is plain BART."""
    files.copy(run / run_folder.BACKBONE, output / run_folder.BACKBONE)
    if any(_parts(config)):
        exports.write_weights(run, output)
        return {}
    return plain_bart.write(run, output, Backbone.stored(run, config.model.pretrained))


def _system(config: ConfigDict) -> ModuleType:
    """The module with its `train` and `load`. Only a name from the table is ever imported."""
    name = f"baselines.{config.system}" if config.system in BASELINES else "system"
    return importlib.import_module(f"planet_jax.{name}")


def _parts(config: ConfigDict) -> tuple[bool, ...]:
    return (
        config.system in BASELINES,
        config.model.selection,
        bool(config.loss.bow_weight),
        bool(negative_kinds(config.loss)),
    )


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
