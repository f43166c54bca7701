"""Orbax checkpoints. The latest is kept for resuming, and the best by validation loss for use."""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx
from jax.sharding import Sharding
from orbax.checkpoint import checkpoint_managers as policies

from nlg_jax import run_folder
from nlg_jax.errors import UsageError
from nlg_jax.training.optimiser import dotted
from nlg_jax.training.step import TrainState, parameters

Model = TypeVar("Model", bound=nnx.Module)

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


def best_model(folder: Path, build: Callable[[nnx.Rngs], Model]) -> Model:
    """The model that `build` describes, with the best weights in `folder`, on this host's first device."""
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    device = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    return nnx.merge(nnx.graphdef(model), best_parameters(folder, parameters(model), device))


def best_parameters(folder: Path, like: Any, sharding: Sharding, growing: bool = False) -> Any:
    """With `growing`, a stored token table may be shorter than in `like`, whose further rows are kept."""
    if (folder / run_folder.CHECKPOINTS).is_dir():
        with open_checkpoints(folder, read_only=True) as manager:
            if (step := manager.best_step()) is not None:
                shapes = _with_stored_rows(like, manager.directory / str(step)) if growing else like
                try:
                    stored = restore(manager, step, sharding, params=shapes)["params"]
                except ValueError as error:
                    cause = str(error).splitlines()[0]
                    raise UsageError(
                        f"the weights in {folder} do not load into this model: {cause}"
                    ) from error
                return jax.tree.map(_grown, stored, like)
    raise UsageError(f"{folder} has no checkpoint yet; run the training command first")


def _with_stored_rows(like: Any, step_folder: Any) -> Any:
    stored = ocp.StandardCheckpointer().metadata(step_folder / "params").item_metadata.tree
    rows = {dotted(path): leaf.shape[0] for path, leaf in jax.tree.leaves_with_path(stored)}

    def shape(path: jax.tree_util.KeyPath, x: jax.Array) -> jax.ShapeDtypeStruct:
        count = min(rows.get(dotted(path), len(x)), len(x)) if "tokens" in dotted(path).split(".") else len(x)
        return jax.ShapeDtypeStruct((count, *x.shape[1:]), x.dtype)

    return jax.tree.map_with_path(shape, like)


def _grown(stored: jax.Array, fresh: Any) -> jax.Array:
    return (
        stored if stored.shape == fresh.shape else jnp.concatenate([stored, np.asarray(fresh)[len(stored) :]])
    )
