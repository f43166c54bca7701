"""Turns `--config=FILE:variant,variant` and the overrides into a checked config."""

import runpy
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from nlg_jax import settings
from nlg_jax.errors import UsageError
from planet_jax import config as planet

_HERE = Path(__file__).parent
# A wheel carries the configs inside this package, and a checkout beside it.
BUNDLED = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"
HELP = "a config file or a bundled config's name, then any variants: opinion:no_cl,tiny"


def load_config(argument: str, overrides: Mapping[str, str]) -> ConfigDict:
    """Later wins: the file, the bundled sample's brief schedule, the variants in order, the overrides."""
    name, _, variant_names = argument.rpartition(":") if ":" in Path(argument).name else (argument, "", "")
    config = _read(name)
    is_planet = config.get("paper", "planet") == "planet"
    if is_planet and (missing := settings.flatten(planet.default_config()).keys() - settings.flatten(config)):
        raise UsageError(f"{name} lacks {min(missing)}; start from planet_jax.config.default_config()")
    variants = planet.VARIANTS if is_planet else {}
    if is_planet and not overrides.get("data.path", config.data.path):
        defaults = planet.default_config()
        untouched = (key for key in planet.SAMPLE_SETTINGS if config[key] == defaults[key])
        brief = {key: planet.SAMPLE_SETTINGS[key] for key in untouched}
        settings.update(config, brief)
        # An ablation's 15 epochs are the paper's schedule, which the sample does not follow.
        variants = {key: values | {"train.epochs": config.train.epochs} for key, values in variants.items()}
    chosen = [variant.strip() for variant in variant_names.split(",") if variant.strip()]
    if len(systems := [variant for variant in chosen if variant in planet.ABLATIONS]) > 1:
        raise UsageError(f"a run is one system, not {' and '.join(systems)}; change more with --config.KEY")
    for variant in chosen:
        if variant not in variants:
            raise UsageError(f"{name} has no variant {variant}; it has {', '.join(variants) or 'none'}")
        settings.update(config, variants[variant])
    if "system" in overrides:
        raise UsageError(f"a system is chosen as a variant: --config={name}:{overrides['system']}")
    if "train.epochs" in overrides:  # else a variant's max_steps would win in silence
        overrides = {"train.max_steps": "0", **overrides}
    settings.update(config, overrides)
    settings.check(config, planet.RULES if is_planet else {})
    return config


def _read(name: str) -> ConfigDict:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.py"))}
    path = bundled.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UsageError(f"there is no config file {name}; the bundled configs are {', '.join(bundled)}")
    try:
        return runpy.run_path(str(path))["get_config"]().lock()
    except Exception as error:  # the file is the user's own code
        raise UsageError(f"{path}: get_config() gave no config: {type(error).__name__}: {error}") from error
