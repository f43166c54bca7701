"""The data × fsdp × tensor mesh, and the one table that says how each weight lies on it."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from nlg_jax import hosts
from nlg_jax.errors import UsageError

AXES = ("data", "fsdp", "tensor")
BATCH_AXES = ("data", "fsdp")  # devices along `tensor` share their examples

# The first pattern that a weight's dotted path ends with gives an axis for each dimension. The optimiser's
# state has the same paths. A dimension that an axis does not divide stays whole.
RULES: dict[str, tuple[str | None, ...]] = {
    r"embedding": ("tensor", "fsdp"),
    r"(output|contract)\.kernel": ("tensor", "fsdp"),
    r"(query|key|value|expand)\.kernel": ("fsdp", "tensor"),
    r"(query|key|value|expand|tokens|words)\.bias": ("tensor",),
    r"(drive|guide|recurrent|projection)\.kernel|matrices": ("fsdp", "tensor"),
    r"kernel": ("fsdp", None),
    r"positions|segments|vectors": (None, "fsdp"),
}


def dotted(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def make_mesh(sizes: Mapping[str, int], batch_size: int, accumulate: int = 1, key: str = "train") -> Mesh:
    """An axis of -1 takes all the devices that the others leave. `key` is the batch's config section."""
    if jax.process_count() != hosts.count():
        raise UsageError(f"these devices belong to {jax.process_count()} hosts, which must form one job")
    available, shape = jax.device_count(), [sizes.get(axis, 1) for axis in AXES]
    if shape[0] == -1 and -1 in shape[1:]:
        shape[0] = 1
    if shape.count(-1) == 1 and available % -math.prod(shape) == 0:
        shape[shape.index(-1)] = available // -math.prod(shape)
    used = math.prod(shape)

    def fits(devices: int, shards: int) -> bool:
        idle_is_allowed = hosts.count() == 1  # a host with no device in the mesh could not take part
        enough = devices == available or (idle_is_allowed and devices < available)
        return enough and batch_size % (shards * accumulate) == 0

    if min(shape) < 1 or not fits(used, shape[0] * shape[1]):
        asked = " × ".join(str(size) for size in shape)
        counts = [str(count) for count in range(1, available + 1) if fits(count, count)]
        advice = f"mesh.data × mesh.fsdp can be {', '.join(counts)}; or " if counts else ""
        raise UsageError(
            f"a mesh of {asked} (data × fsdp × tensor) does not fit {available} device(s), {key}.batch_size="
            f"{batch_size} and train.accumulate={accumulate}. With mesh.tensor=1, {advice}all devices take a "
            f"batch size that is a multiple of {available * accumulate}"
        )
    return Mesh(_arrange(jax.devices()[:used], shape), AXES, axis_types=(AxisType.Auto,) * 3)


def _arrange(devices: list[Any], shape: list[int]) -> np.ndarray:
    """Neighbours along the last axes talk most, so they get the fastest links."""
    if devices[0].platform == "tpu" and len({getattr(device, "slice_index", 0) for device in devices}) == 1:
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    # `jax.make_mesh` refuses GPUs in several machines.
    return np.array(sorted(devices, key=lambda device: (device.process_index, device.id))).reshape(shape)


def batch_shards(mesh: Mesh | AbstractMesh) -> int:
    return math.prod(mesh.shape[axis] for axis in BATCH_AXES)


def replicated(mesh: Mesh | AbstractMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_shard(mesh: Mesh | AbstractMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(BATCH_AXES))


def shardings(tree: Any, mesh: Mesh | AbstractMesh, axes: tuple[str, ...] = AXES) -> Any:
    """Applies `RULES` to weights or an optimiser's state, with only the given `axes`."""

    def place(path: jax.tree_util.KeyPath, weight: Any) -> NamedSharding:
        rule = next((rule for ending, rule in RULES.items() if re.search(f"({ending})$", dotted(path))), ())
        spec = (
            axis if axis in axes and size % mesh.shape[axis] == 0 else None
            for axis, size in zip(rule, weight.shape, strict=False)
        )
        return NamedSharding(mesh, PartitionSpec(*spec))

    return jax.tree.map_with_path(place, tree)


def own_shards(mesh: Mesh, shards: int) -> list[int]:
    """Which of a batch's shards this host's devices work on."""
    places = by_shard(mesh).addressable_devices_indices_map((shards,)).values()
    return sorted({shard for place in places for shard in range(shards)[place[0]]})  # type: ignore[index]


def join_hosts(batch: Any, mesh: Mesh, shards: int) -> Any:
    """The whole batch, from each host's own shards of it."""
    if hosts.count() == 1:
        return batch
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(by_shard(mesh), x, (shards, *x.shape[1:])), batch
    )


def distribute(tree: Any, placed: Any) -> Any:
    """Lays out arrays that every host holds whole."""
    if hosts.count() == 1:
        return jax.device_put(tree, placed)
    return jax.tree.map(
        lambda x, place: jax.make_array_from_callback(x.shape, place, np.asarray(x).__getitem__), tree, placed
    )
