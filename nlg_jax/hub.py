"""Fetches a model's files from the Hugging Face hub, or from its cache."""

import functools
from pathlib import Path

from nlg_jax.errors import UsageError


@functools.cache
def download(name: str, wanted: tuple[str, ...], unwanted: tuple[str, ...] = ()) -> Path:
    import huggingface_hub

    try:
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=[*wanted], ignore_patterns=[*unwanted])
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{name} is not a folder, and could not be fetched from the hub: {cause}") from error


def is_cached(name: str) -> bool:
    import huggingface_hub

    try:
        return isinstance(huggingface_hub.try_to_load_from_cache(name, "config.json"), str)
    except ValueError:  # no name that the hub allows
        return False
