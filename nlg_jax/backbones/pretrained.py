"""Finds and reads a model in the Hugging Face layout. Nothing that it reads can run code."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx
from jax import Array
from tokenizers import Tokenizer

from nlg_jax import files, hub
from nlg_jax.backbones import weight_names
from nlg_jax.backbones.layers import Model, padded_size
from nlg_jax.errors import UsageError
from nlg_jax.run_folder import BACKBONE
from nlg_jax.settings import TINY

log = logging.getLogger(__name__)

Weights = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Config:
    """A model's shape. Its fields have the names that transformers gives them."""

    model_type: ClassVar[str]

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str]) -> Self:
        stored = read_config(locate(name), cls.model_type)
        return cls(**{field.name: stored[field.name] for field in dataclasses.fields(cls)})


Shape = TypeVar("Shape", bound=Config)


@functools.cache
def is_available(shape: type[Config], name: str, default: str, score: str, key: str) -> bool:
    """For a model that only scores. An empty name turns it off, as does a `default` that is out of reach."""
    try:
        if name not in ("", TINY):
            shape.from_pretrained(name)
    except UsageError as error:
        if name != default:
            raise
        log.warning("%s will be left out of the scores; %s takes a folder. %s", score, key, error)
        return False
    return bool(name)


def store(run: files.Path, config: Config, tokenizer: Tokenizer) -> None:
    """With these two files and a checkpoint, a run opens without the pretrained model."""
    files.write_json(run / BACKBONE / "config.json", dataclasses.asdict(config))
    files.write_text(run / BACKBONE / "tokenizer.json", tokenizer.to_str())


def read_stored(run: files.Path, shape: type[Shape]) -> tuple[Shape, Tokenizer]:
    tokenizer = Tokenizer.from_str((run / BACKBONE / "tokenizer.json").read_text())
    return shape(**files.read_json(run / BACKBONE / "config.json")), for_plain_text(tokenizer)


def check_length(ids: Array, limit: int) -> None:
    if ids.shape[1] > limit:
        raise UsageError(f"a row has {ids.shape[1]} tokens, but this model takes at most {limit}")


def load(
    build: Callable[[], Model], name: str | os.PathLike[str], rename: Callable[[Weights], Weights]
) -> Model:
    """The model that `build` describes, with the weights of `name`."""
    folder, model = locate(name), nnx.eval_shape(build)
    rows = model.tokens.bias.shape[0]  # type: ignore[attr-defined]
    assign(model, grow_token_table(rename(read_tensors(*sorted(folder.glob("*.safetensors")))), rows), folder)
    return model


def grow_token_table(weights: Weights, rows: int) -> Weights:
    """A new token starts as the mean of the known ones."""
    if "tokens.embedding" not in weights:
        return weights
    embedding = weights["tokens.embedding"].astype(np.float32, copy=False)
    added = max(rows - len(embedding), 0)
    bias = weights.get("tokens.bias", np.zeros(len(embedding)))  # only a BART with its head stores one
    return weights | {
        "tokens.embedding": np.vstack([embedding, np.tile(embedding.mean(axis=0), (added, 1))]),
        "tokens.bias": np.pad(bias.ravel(), (0, added)),
    }


def locate(name: str | os.PathLike[str]) -> Path:
    """The folder of a model, given as a folder or a hub name."""
    folder = files.local_copy(name)
    if not folder.is_dir():
        # Subfolders hold exports for other runtimes.
        folder = hub.download(str(name), ("*.json", "*.txt", "*.safetensors"), ("*/*",))
    for needed in ("config.json", "*.safetensors"):
        if not any(folder.glob(needed)):
            raise UsageError(f"{name} has no {needed}; transformers' save_pretrained writes one")
    return folder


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


def for_plain_text(tokenizer: Tokenizer) -> Tokenizer:
    """Makes `tokenizer` cut and pad nothing, and keep a user's "<s>" or "[SEP]" as text."""
    tokenizer.encode_special_tokens = True
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def read_tensors(*paths: Path) -> dict[str, np.ndarray]:
    tensors = {}
    for path in paths:
        try:
            tensors.update(safetensors.numpy.load_file(path))
        except safetensors.SafetensorError as error:
            raise UsageError(f"{path} is damaged: {error}") from error
    return tensors


def read_exported(path: Path) -> Weights:
    """An export's weights by dotted path. A model that is BART alone is stored in transformers' layout."""
    weights = read_tensors(path)
    if "final_logits_bias" not in weights:
        return weights
    grown = grow_token_table(weight_names.bart(weights), padded_size(weights["final_logits_bias"].size))
    return {f"bart.{name}": tensor for name, tensor in grown.items()}


def assign(model: nnx.Module, weights: Mapping[str, np.ndarray], origin: Path) -> None:
    """Fills every parameter of `model` from `weights`, whose keys are dotted paths."""
    for path, parameter in nnx.iter_graph(model):
        if isinstance(parameter, nnx.Param):
            name = ".".join(map(str, path))
            if name not in weights or weights[name].shape != parameter.shape:
                raise UsageError(f"{origin} has no weights of shape {parameter.shape} for {name}")
            parameter.set_value(jnp.asarray(weights[name], jnp.float32))
