"""The papers' packages. Each has the modules `config` (quick to import), `task` and `scores`."""

import importlib
from types import ModuleType

from ml_collections import ConfigDict

from nlg_jax.errors import UsageError

PACKAGES = {"planet": "planet_jax", "transsent": "transsent_jax"}


def defaults(paper: str) -> ConfigDict:
    return module(paper, "config").default_config()


def module(paper: str, name: str) -> ModuleType:
    if paper not in PACKAGES:
        raise UsageError(f"paper must be one of {', '.join(PACKAGES)}, not {paper!r}")
    return importlib.import_module(f"{PACKAGES[paper]}.{name}")
