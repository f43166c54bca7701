"""The device mesh. Weights are replicated, and each device takes one shard of a batch."""

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from nlg_jax.errors import UsageError


def make_mesh(data: int, batch_size: int, key: str = "train.batch_size") -> Mesh:
    """`data` devices, or all of them for -1."""
    available = jax.device_count()
    size = available if data == -1 else data
    fitting = [count for count in range(1, available + 1) if batch_size % count == 0]
    if size not in fitting:
        raise UsageError(
            f"a mesh of {size} does not fit {available} device(s) and {key}={batch_size}; "
            f"mesh.data can be {', '.join(map(str, fitting))}"
        )
    return jax.make_mesh((size,), ("data",), axis_types=(AxisType.Auto,), devices=jax.devices()[:size])


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def by_shard(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec("data"))
