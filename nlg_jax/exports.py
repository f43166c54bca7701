"""An export is a run's folder cut down to what writing needs, with safetensors in place of checkpoints."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from nlg_jax import files, hub, run_folder, settings
from nlg_jax.errors import UsageError
from nlg_jax.files import Path
from nlg_jax.settings import LOCAL
from nlg_jax.training.checkpoints import stored_parameters

PUBLIC_MODELS = ("", settings.TINY, settings.BART, settings.BERT, settings.LANGUAGE_MODEL)

Weights = Mapping[str, np.ndarray]


def check_weights(stage: Path) -> None:
    if (stage / run_folder.METRICS).exists() and not files.children(stage / run_folder.CHECKPOINTS):
        raise UsageError(f"{stage} has lost its {run_folder.CHECKPOINTS}, so there are no weights to export")


def write_weights(stage: Path, output: Path, convert: Callable[[Weights], Weights] = dict) -> None:
    if files.children(stage / run_folder.CHECKPOINTS):
        tensors = {name: np.ascontiguousarray(x) for name, x in convert(stored_parameters(stage)).items()}
        files.write_bytes(output / run_folder.WEIGHTS, safetensors.numpy.save(tensors, {"format": "pt"}))


def copy_files(stage: Path, output: Path) -> None:
    """Whatever a stage keeps beside its training's outputs."""
    for path in files.children(stage):
        if path.name not in (*run_folder.TRAINING_OUTPUTS, run_folder.PROFILE):
            files.copy(path, output / path.name)


def public_config(run: Path) -> dict[str, Any]:
    """The run's config, without any path."""

    def public(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: public(name, each) for name, each in value.items()}
        if key in ("pretrained", "language_model"):
            return value if value in PUBLIC_MODELS or hub.is_cached(value) else LOCAL
        return LOCAL if key in ("path", "start_from") and value else value

    return public("", run_folder.read_config(run).to_dict()) | {"exported": True}
