"""The processes of one job. Each runs the same program; the first, the leader, also writes the files."""

import dataclasses
import importlib.util
import itertools
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nlg_jax.errors import UsageError

T = TypeVar("T")

BARRIER_MILLISECONDS = 2**31 - 1  # 24 days. A host that dies is noticed by its heartbeat, not by this
LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclasses.dataclass
class _Job:
    index: int = 0
    count: int = 1


_job, _barriers = _Job(), itertools.count()


def connect(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Joins the other hosts, if the arguments, Slurm or a TPU say that there are any."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    if processes == 1 or not (any(given) or _is_slurm_step() or _has_tpu()):
        return
    if any(given) and not (coordinator and processes and process_id in range(processes)):
        raise UsageError("--coordinator, --processes and --process_id go together, and ids count from 0")
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM in every stage
    if coordinator:
        host, _, port = coordinator.rpartition(":")
        if not host or not port.isdecimal():
            raise UsageError(f"--coordinator takes HOST:PORT, not {coordinator!r}")
        listen = coordinator if host in LOOPBACK else None
        jax.distributed.initialize(
            coordinator, processes, process_id, None, "deactivate", coordinator_bind_address=listen
        )
    elif _is_slurm_step():
        jax.distributed.initialize(cluster_detection_method="slurm")
    else:
        try:
            jax.distributed.initialize()
        except ValueError:  # a lone TPU, as in a notebook, names no coordinator
            return
    _job.index, _job.count = jax.process_index(), jax.process_count()


def index() -> int:
    return _job.index


def count() -> int:
    return _job.count


def is_leader() -> bool:
    return _job.index == 0


def on_leader(work: Callable[[], T]) -> T:
    """The others wait for as long as it takes, and get its result or its error."""
    return on_each(lambda: work() if is_leader() else None)[0]  # type: ignore[return-value]


def on_each(work: Callable[[], T]) -> list[T]:
    """Every host's result, on every host. A mistake or a disk error on one is raised on all."""
    if _job.count == 1:
        return [work()]
    try:
        outcome: tuple = work(), None
    except (ValueError, OSError) as error:
        outcome = None, error
    results, errors = zip(*map(pickle.loads, _exchange(pickle.dumps(outcome))), strict=True)
    for failure in filter(None, (outcome[1], *errors)):
        raise failure
    return list(results)


def _exchange(message: bytes) -> list[bytes]:
    import numpy as np
    from jax.experimental.multihost_utils import process_allgather
    from orbax.checkpoint import multihost

    # Devices wait for a collective only briefly, so the hosts first meet at the coordinator.
    multihost.get_barrier_sync_fn()(key=f"hosts-{next(_barriers)}", timeout_ms=BARRIER_MILLISECONDS)
    sizes = process_allgather(np.int32(len(message)))
    padded = message.ljust(max(1 << int(sizes.max()).bit_length(), 4096))  # few shapes to compile
    rows = process_allgather(np.frombuffer(padded, np.uint8))
    return [row[:size].tobytes() for row, size in zip(rows, sizes, strict=True)]


def _is_slurm_step() -> bool:
    return int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1


def _has_tpu() -> bool:
    """Asks no server, so that other machines never probe for a cloud's metadata."""
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")]
    allowed = "tpu" in (os.environ.get("JAX_PLATFORMS") or "tpu")
    return allowed and bool(chips) and importlib.util.find_spec("libtpu") is not None
