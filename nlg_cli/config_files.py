"""Turns `--config=FILE:variant,variant` and the overrides into a checked config."""

import runpy
from collections.abc import Mapping
from pathlib import Path

from ml_collections import ConfigDict

from nlg_cli import papers
from nlg_jax import settings
from nlg_jax.errors import UsageError

_HERE = Path(__file__).parent
# A wheel carries the configs inside this package, and a checkout beside it.
BUNDLED = _HERE / "configs" if (_HERE / "configs").is_dir() else _HERE.parent / "configs"
HELP = "a config file or a bundled config's name, then any variants: opinion:no_cl,tiny"


def load_config(argument: str, overrides: Mapping[str, str], section: str = "") -> ConfigDict:
    """Later wins: the file, the bundled sample's brief schedule, the variants in order, the overrides.

    A command that reads one `section` only does not ask the file for the others.
    """
    name, variant_names = split(argument)
    config = _read(name)
    paper = papers.module(config.get("paper", "planet"), "config")
    defaults, values = settings.flatten(paper.default_config()), settings.flatten(config)
    if missing := [key for key in defaults if key not in values and key.startswith(section)]:
        raise UsageError(f"{name} lacks {missing[0]}; start from {paper.__name__}.default_config()")
    variants = paper.VARIANTS
    if not section and not overrides.get("data.path", config.data.path):
        settings.update(config, {k: v for k, v in paper.SAMPLE_SETTINGS.items() if values[k] == defaults[k]})
    if config.get("train") and config.train.epochs != defaults["train.epochs"]:
        # A system's epochs are the paper's schedule, which the sample or the file has left.
        variants = variants | {
            key: variants[key] | {"train.epochs": config.train.epochs} for key in paper.SYSTEMS
        }
    chosen = [variant.strip() for variant in variant_names.split(",") if variant.strip()]
    if len(systems := [variant for variant in chosen if variant in paper.SYSTEMS]) > 1:
        raise UsageError(f"a run is one system, not {' and '.join(systems)}; change more with --config.KEY")
    for variant in chosen:
        if variant not in variants:
            raise UsageError(f"{name} has no variant {variant}; it has {', '.join(variants)}")
        settings.update(config, variants[variant])
    if "system" in overrides:
        raise UsageError(f"a system is chosen as a variant: --config={name}:{overrides['system']}")
    if fixed := overrides.keys() & {"paper", "task"}:
        raise UsageError(f"the config file sets the {min(fixed)}: choose another --config")
    for key in overrides.keys() & defaults:
        if key.endswith(".epochs"):  # else a variant's max_steps would win in silence
            overrides = {key.replace("epochs", "max_steps"): "0", **overrides}
    settings.update(config, overrides)
    settings.check(config, paper.RULES)
    if not section and (reason := paper.objection(config.system, config)):
        raise UsageError(reason)
    return config


def split(argument: str) -> tuple[str, str]:
    """The config's name, and its variants."""
    name, _, variants = argument.rpartition(":") if ":" in Path(argument).name else (argument, "", "")
    return name, variants


def _read(name: str) -> ConfigDict:
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.py"))}
    path = bundled.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UsageError(f"there is no config file {name}; the bundled configs are {', '.join(bundled)}")
    try:
        return runpy.run_path(str(path))["get_config"]().lock()
    except Exception as error:  # the file is the user's own code
        raise UsageError(f"{path}: get_config() gave no config: {type(error).__name__}: {error}") from error
