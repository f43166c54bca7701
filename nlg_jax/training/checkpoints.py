"""Orbax checkpoints. The latest is kept for resuming, and the best by validation loss for use."""

import operator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jax.sharding import Sharding
from orbax.checkpoint import checkpoint_managers as policies

from nlg_jax import run_folder
from nlg_jax.errors import UsageError
from nlg_jax.training.step import TrainState

_score = operator.itemgetter("validation_loss")


def open_checkpoints(folder: Path, read_only: bool = False) -> ocp.CheckpointManager:
    """Use it in a `with` block: leaving waits for a save in the background, and raises if that failed."""
    keep = [policies.LatestN(n=1), policies.BestN(get_metric_fn=_score, reverse=True, n=1)]
    options = ocp.CheckpointManagerOptions(
        best_fn=_score,
        best_mode="min",
        preservation_policy=policies.AnyPreservationPolicy(keep),
        cleanup_tmp_directories=not read_only,
        create=not read_only,
    )
    return ocp.CheckpointManager((folder / run_folder.CHECKPOINTS).resolve(), options=options)


def save(manager: ocp.CheckpointManager, step: int, state: TrainState, validation_loss: float) -> None:
    items = {name: ocp.args.StandardSave(part) for name, part in state._asdict().items()}
    manager.save(step, args=ocp.args.Composite(**items), metrics={"validation_loss": validation_loss})


def restore(manager: ocp.CheckpointManager, step: int, sharding: Sharding, **like: Any) -> dict[str, Any]:
    """The named parts of a `TrainState`, placed by `sharding` whatever devices saved them."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), like)
    items = {name: ocp.args.StandardRestore(part) for name, part in shapes.items()}
    return dict(manager.restore(step, args=ocp.args.Composite(**items)).items())


def best_parameters(folder: Path, like: Any, sharding: Sharding) -> Any:
    if (folder / run_folder.CHECKPOINTS).is_dir():
        with open_checkpoints(folder, read_only=True) as manager:
            if (step := manager.best_step()) is not None:
                try:
                    return restore(manager, step, sharding, params=like)["params"]
                except ValueError as error:
                    cause = str(error).splitlines()[0]
                    raise UsageError(
                        f"the weights in {folder} do not load into this model: {cause}"
                    ) from error
    raise UsageError(f"{folder} has no checkpoint yet; run the training command first")
