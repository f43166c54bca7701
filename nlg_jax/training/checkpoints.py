"""Orbax checkpoints. The latest is kept for resuming, and the best by validation loss for use."""

import contextlib
import functools
import itertools
import logging
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx

from nlg_jax import files, hosts, run_folder
from nlg_jax.backbones import pretrained
from nlg_jax.backbones.layers import Model
from nlg_jax.errors import UsageError
from nlg_jax.files import Path
from nlg_jax.training.mesh import dotted
from nlg_jax.training.step import TrainState, parameters

log = logging.getLogger(__name__)

COMMITTED = "commit_success.txt"  # how Orbax marks a whole checkpoint where it cannot rename
FACTS = "metrics"  # a JSON file in a folder of the same name: the validation loss and the checksums
# Trouble with the machine or the network says nothing about a checkpoint, so only these pass one over.
DAMAGE = re.compile(
    "FileNotFoundError|JSONDecodeError|UnicodeDecodeError|KeyError|DATA_LOSS|NOT_FOUND|OUT_OF_RANGE|INVALID_ARGUMENT"
)


def directory(folder: Path) -> Path:
    return files.resolved(files.to_path(folder) / run_folder.CHECKPOINTS)


class Checkpoints:
    """Use it in a `with` block: leaving waits for a save in the background, and raises if that failed."""

    def __init__(self, folder: Path) -> None:
        self._directory = directory(folder)
        self._losses = hosts.on_leader(lambda: _survey(self._directory, tidy=True))  # by step
        self._saving: tuple[int, float] | None = None
        facts = ocp.handlers.create_default_handler_registry(**{FACTS: ocp.JsonCheckpointHandler(FACTS)})
        self._saver = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(handler_registry=facts))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is None or hosts.count() == 1:  # else the other hosts may be gone, and waiting would hang
            self.finish_saving()

    def restore_latest(self, like: TrainState) -> tuple[int, TrainState | None]:
        """`like` says where each array goes, whatever devices saved it."""
        latest_first = sorted(self._losses, reverse=True)
        latest, parts = self._first_whole(latest_first, like._asdict())
        # A damaged best one must not push out a whole one.
        self._first_whole(
            itertools.takewhile(lambda step: step != latest, _best_first(self._losses)),
            {"params": like.params},
        )
        return latest, TrainState(**parts) if parts else None

    def save(self, step: int, state: TrainState, validation_loss: float | None) -> None:
        """Returns once the state is copied off the devices. Until the next save, the last one stays too."""
        self.finish_saving()
        if not _all_finite(state):
            raise UsageError(f"the weights are not finite at step {step}; try a lower learning rate")
        facts = {f"{name}_checksum": int(_checksum(part)) for name, part in state._asdict().items()}
        items = {name: ocp.args.StandardSave(part) for name, part in state._asdict().items()}
        items[FACTS] = ocp.args.JsonSave(facts | {"validation_loss": validation_loss})
        self._saving = step, math.inf if validation_loss is None else validation_loss
        self._guarded(lambda: self._saver.save(self._directory / str(step), ocp.args.Composite(**items)))

    def steps_since_best(self) -> int:
        """From the best checkpoint to the latest one with a validation loss, once that is saved."""
        self.finish_saving()
        validated = [step for step, loss in self._losses.items() if loss < math.inf]
        return max(validated) - _best_first(self._losses)[0] if validated else 0

    def raise_if_failed(self) -> None:
        self._guarded(self._saver.check_for_errors)

    def finish_saving(self) -> None:
        """Only a save that is whole may push out older ones."""
        if self._saving:
            self._guarded(self._saver.wait_until_finished)
            self._losses.update([self._saving])
            self._saving = None
            self.prune()

    def prune(self) -> None:
        for step in self._losses.keys() - {max(self._losses), _best_first(self._losses)[0]}:
            del self._losses[step]
            if hosts.is_leader():
                (self._directory / str(step)).rmtree()

    def _first_whole(self, steps: Iterable[int], like: Mapping[str, Any]) -> tuple[int, dict[str, Any]]:
        for step in steps:
            if parts := _restore(self._directory / str(step), like):
                return step, parts
            del self._losses[step]
            hosts.on_leader(functools.partial(self._set_aside, step))
        return 0, {}

    def _set_aside(self, step: int) -> None:
        """It is kept, in case it can be mended."""
        damaged, aside = self._directory / str(step), self._directory / f"{step}.damaged-{time.time():.0f}"
        if files.in_bucket(damaged):
            files.copy(damaged, aside)
            damaged.rmtree()
        else:
            damaged.rename(aside)

    def _guarded(self, saving: Callable[[], None]) -> None:
        try:
            saving()
        except Exception as error:  # Orbax and TensorStore raise many kinds
            self._saving = None
            raise OSError(
                f"cannot save in {self._directory}; earlier checkpoints are whole: {_cause(error)}"
            ) from error


def best_model(folder: Path, build: Callable[[nnx.Rngs], Model]) -> Model:
    """The model that `build` describes, with the best weights in `folder`, on this host's first device."""
    model = nnx.eval_shape(lambda: build(nnx.Rngs(0)))
    return nnx.merge(nnx.graphdef(model), best_parameters(folder, parameters(model)))


def best_parameters(folder: Path, like: Any, growing: bool = False) -> Any:
    """With `growing`, a stored token table may be shorter than in `like`, whose further rows are kept."""
    device = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=device), like)
    if (exported := files.to_path(folder) / run_folder.WEIGHTS).exists():
        return jax.tree.map(_grown, _read_exported(exported, shapes, growing), like)
    losses = hosts.on_leader(lambda: _survey(directory(folder), tidy=False))
    for step in _best_first(losses):
        if parts := _restore(directory(folder) / str(step), {"params": shapes}, growing):
            return jax.tree.map(_grown, parts["params"], like)
    cause = (
        "no checkpoint that can be read" if losses else "no checkpoint yet; run the training command first"
    )
    raise UsageError(f"{folder} has {cause}")


def stored_parameters(folder: Path) -> dict[str, np.ndarray]:
    """The best weights by dotted path, whatever model they belong to."""
    like = None
    for step in _best_first(_survey(directory(folder), tidy=False)):
        with contextlib.suppress(OSError, ValueError, KeyError):  # `best_parameters` names the damage
            like = (
                like
                or ocp.StandardCheckpointHandler().metadata(directory(folder) / str(step) / "params").tree
            )
    return {
        dotted(path): np.asarray(x) for path, x in jax.tree.leaves_with_path(best_parameters(folder, like))
    }


def _read_exported(path: Path, like: Any, growing: bool) -> Any:
    weights = pretrained.read_exported(files.local_copy(path))
    _as_stored(like, weights, growing, path)
    return jax.tree.map_with_path(lambda key, _: jnp.asarray(weights[dotted(key)]), like)


def _best_first(losses: Mapping[int, float]) -> list[int]:
    return sorted(losses, key=lambda step: (losses[step], -step))


def _survey(checkpoints: Path, tidy: bool) -> dict[int, float]:
    """Each finished checkpoint's validation loss, or infinity for one that was saved on the way out."""
    losses = {}
    for path in files.children(checkpoints):
        if not re.fullmatch(r"\d+(\.orbax-checkpoint-tmp.*)?", path.name):
            continue
        if not path.name.isdecimal() or (
            files.in_bucket(path) and COMMITTED not in (c.name for c in files.children(path))
        ):
            if tidy:
                log.warning("Passing over %s, which is half written", path)
                path.rmtree()
            continue
        try:
            loss = files.read_json(path / FACTS / FACTS)["validation_loss"]
        except (FileNotFoundError, ValueError, KeyError):
            loss = None  # restoring it will say that it is damaged
        losses[int(path.name)] = math.inf if loss is None else loss
    return losses


def _restore(path: Path, like: Mapping[str, Any], growing: bool = False) -> dict[str, Any] | None:
    """The named parts of a checkpoint, or None with a notice if any host finds it damaged."""
    parts: dict[str, Any] = {}
    facts: dict[str, Any] = {}

    def read() -> str | None:
        handler = ocp.StandardCheckpointHandler()  # unlike a checkpointer, it waits for no other host
        try:
            facts.update(files.read_json(path / FACTS / FACTS))
            for name, shapes in like.items():
                shapes = _as_stored(shapes, handler.metadata(path / name).tree, growing, path)
                parts[name] = handler.restore(path / name, args=ocp.args.StandardRestore(shapes))
        except UsageError:
            raise
        except Exception as error:  # Orbax and TensorStore raise many kinds
            if not DAMAGE.search(_cause(error)):
                raise OSError(
                    f"cannot read {path}; if it is damaged, move it away: {_cause(error)}"
                ) from error
            return _cause(error)
        return None

    damage = next(filter(None, hosts.on_each(read)), None)
    for name, part in {} if damage else parts.items():
        if facts.get(f"{name}_checksum") not in (None, int(_checksum(part))):
            damage = f"the checksum of its {name} differs"
    if damage:
        log.warning("Passing over %s, which is damaged: %s", path, damage)
    return None if damage else parts


def _as_stored(like: Any, stored: Any, growing: bool, origin: Path) -> Any:
    shapes = {
        dotted(path): tuple(leaf.shape)
        for path, leaf in jax.tree.leaves_with_path(stored)
        if hasattr(leaf, "shape")
    }

    def check(path: jax.tree_util.KeyPath, x: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        shape = shapes.pop(dotted(path), None)
        may_grow = growing and "tokens" in dotted(path).split(".")
        if shape != x.shape and not (may_grow and shape and shape[1:] == x.shape[1:] and shape < x.shape):
            raise UsageError(f"the weights in {origin} do not load into this model: {dotted(path)} differs")
        return x.update(shape=shape)

    like = jax.tree.map_with_path(check, like)
    if shapes:
        raise UsageError(f"the weights in {origin} do not load into this model, which lacks {min(shapes)}")
    return like


def _grown(stored: jax.Array, fresh: Any) -> Any:
    return (
        stored if stored.shape == fresh.shape else np.concatenate([stored, np.asarray(fresh)[len(stored) :]])
    )


def _cause(error: BaseException) -> str:
    return (
        _cause(error.__cause__)
        if error.__cause__
        else f"{type(error).__name__}: {error}".splitlines()[0][:300]
    )


@jax.jit
def _checksum(tree: Any) -> jax.Array:
    """A wrapping sum of all bits, so it is the same on any mesh."""
    return jnp.stack([jax.lax.bitcast_convert_type(x, jnp.uint32).sum() for x in jax.tree.leaves(tree)]).sum()


@jax.jit
def _all_finite(tree: Any) -> jax.Array:
    return jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves(tree)]).all()
