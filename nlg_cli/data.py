"""Gives every host a run's data. The leader prepares it once, in the run's cache."""

from collections.abc import Mapping
from typing import Any

from input_pipeline import dataset
from nlg_jax import files, hosts


def load(settings: Mapping[str, Any], cache: files.Path) -> dataset.Dataset:
    name = hosts.on_leader(lambda: _prepare(settings, cache))
    return dataset.open_dataset(files.local_copy(cache / name), settings["kind"])


def with_local_path(settings: Mapping[str, Any]) -> dict[str, Any]:
    path = settings["path"]
    return {**settings, "path": str(files.local_copy(path)) if files.in_bucket(path) else path}


def _prepare(settings: Mapping[str, Any], cache: files.Path) -> str:
    whole = [files.local_copy(each) for each in files.children(cache) if (each / dataset.CARD_FILE).exists()]
    folder = dataset.prepare_once(with_local_path(settings), files.on_disk(cache / "any").parent)
    if folder.name not in (each.name for each in whole):
        files.upload(cache / folder.name, last=dataset.CARD_FILE)
    return folder.name
