"""Shares independent items among all hosts and devices, and keeps long work safe from interruption."""

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from tqdm import tqdm

from nlg_jax import files, hosts

Item = TypeVar("Item")
Result = TypeVar("Result")


def spread(
    work: Callable[[Any, Sequence[Item]], Sequence[Result]], model: Any, items: Sequence[Item], grain: int
) -> list[Result]:
    """`work(model, some items)` on each device, with its own copy of `model`. All hosts get all results.

    A further device of a host joins in only for each `grain` items, since it must compile and get the model.
    """

    def on_this_host() -> list[Result]:
        share = items[hosts.index() :: hosts.count()]
        devices = jax.local_devices()[: -(-len(share) // grain)]
        if len(devices) < 2:
            return list(work(model, share)) if share else []
        models = [jax.device_put(model, device) for device in devices]
        with concurrent.futures.ThreadPoolExecutor(len(devices)) as pool:
            return _interleave(
                [*pool.map(work, models, (share[at :: len(models)] for at in range(len(models))))]
            )

    return _interleave(hosts.on_each(on_this_host))


def in_parts(
    work: Callable[[range], list[Any]], count: int, grain: int, folder: files.Path, label: str
) -> list[Any]:
    """JSON rows for `count` items, `grain` to a device at a time. Parts in `folder` are not done again."""
    parts = hosts.on_leader(
        lambda: [files.read_json_lines(path) for path in files.children(folder) if path.suffix == ".jsonl"]
    )
    rows = [row for part in parts for row in part]
    with progress(label, count, "text", initial=len(rows)) as bar:
        while len(rows) < count:
            path = folder / f"{len(rows):012}.jsonl"
            part = work(range(len(rows), min(len(rows) + grain * jax.device_count(), count)))
            hosts.on_leader(lambda: files.write_json_lines(path, part))  # noqa: B023
            rows += part
            bar.update(len(part))
    return rows


def progress(label: str, total: int, unit: str, initial: int = 0, shown: bool = True) -> tqdm:
    return tqdm(
        desc=label, total=total, unit=unit, initial=initial, disable=not (shown and hosts.is_leader())
    )


def _interleave(shares: Sequence[Sequence[Result]]) -> list[Result]:
    return [shares[at % len(shares)][at // len(shares)] for at in range(sum(map(len, shares)))]
