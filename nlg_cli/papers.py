"""The papers' packages. Each has the modules `config` (quick to import), `task` and `scores`."""

import importlib
from types import ModuleType

from nlg_jax.errors import UsageError

PACKAGES = {"planet": "planet_jax", "transsent": "transsent_jax"}


def module(paper: str, name: str) -> ModuleType:
    if paper not in PACKAGES:
        raise UsageError(f"paper must be one of {', '.join(PACKAGES)}, not {paper!r}")
    return importlib.import_module(f"{PACKAGES[paper]}.{name}")
