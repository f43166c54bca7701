"""Finds and reads a model in the Hugging Face layout. Nothing that it reads can run code."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx
from tokenizers import Tokenizer

from nlg_jax.errors import UsageError


def locate(name: str | os.PathLike[str]) -> Path:
    """The folder of a model, given as a folder or a hub name."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        folder = _download(str(name))
    for needed in ("config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise UsageError(f"{name} has no {needed}; transformers' save_pretrained writes one")
    return folder


@functools.cache
def _download(name: str) -> Path:
    import huggingface_hub

    try:
        return Path(
            huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        )
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UsageError(f"{name} is not a folder, and could not be fetched from the hub: {cause}") from error


def read_config(folder: Path, model_type: str) -> dict[str, Any]:
    import transformers  # slow to import, and a finished run loads without it

    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"{folder / 'config.json'} cannot be read: {str(error).splitlines()[0]}") from error
    if config.model_type != model_type:
        raise UsageError(f"{folder} holds a {config.model_type} model, but a {model_type} model is needed")
    return config.to_dict()


def read_tokenizer(folder: Path) -> Tokenizer:
    import transformers

    # Without these files, transformers makes an empty tokenizer and says nothing.
    if not any(folder.glob("tokenizer.json")) and not any(folder.glob("vocab.*")):
        raise UsageError(f"{folder} has no tokenizer.json; the tokenizer's save_pretrained writes one")
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False).backend_tokenizer


def read_tensors(folder: Path) -> dict[str, np.ndarray]:
    tensors = {}
    for path in sorted(folder.glob("*.safetensors")):
        try:
            tensors.update(safetensors.numpy.load_file(path))
        except safetensors.SafetensorError as error:
            raise UsageError(f"{path} is damaged: {error}") from error
    return tensors


def assign(model: nnx.Module, weights: Mapping[str, np.ndarray], origin: Path) -> None:
    """Fills every parameter of `model` from `weights`, whose keys are dotted paths."""
    for path, parameter in nnx.iter_graph(model):
        if isinstance(parameter, nnx.Param):
            name = ".".join(map(str, path))
            if name not in weights or weights[name].shape != parameter.shape:
                raise UsageError(f"{origin} has no weights of shape {parameter.shape} for {name}")
            parameter.set_value(jnp.asarray(weights[name], jnp.float32))
