"""Runs a network over rows of token ids of any lengths, with little padding and few shapes."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from nlg_jax.spreading import spread

BATCH_TOKENS = 1024
CAPACITIES = 4  # the last batch is seldom full, and may take a smaller one
MIN_WIDTH, COARSE_WIDTH = 8, 64
BATCH_ROWS = 256
ROWS_PER_DEVICE = 256

# (model, ids [rows, width], mask [rows, width], capacity in tokens) -> [rows, ...]
Network = Callable[[Any, np.ndarray, np.ndarray, int], Array]


def map_rows(network: Network, model: Any, rows: Sequence[Sequence[int]], max_width: int) -> list[np.ndarray]:
    """The network's output for each row, in the order of `rows`. All hosts and devices share the work."""
    return spread(functools.partial(_on_device, network, max_width), model, rows, ROWS_PER_DEVICE)


def _on_device(
    network: Network, max_width: int, model: Any, rows: Sequence[Sequence[int]]
) -> list[np.ndarray]:
    outputs: dict[int, np.ndarray] = {}
    for indices, shape, capacity in batches(list(map(len, rows)), max_width):
        mask, ids = np.zeros(shape, bool), np.zeros(shape, np.int32)
        mask[: len(indices)] = np.arange(shape[1]) < np.array([[len(rows[index])] for index in indices])
        ids[mask] = [token for index in indices for token in rows[index]]
        outputs.update(zip(indices, np.asarray(network(model, ids, mask, capacity)), strict=False))
    return [outputs[index] for index in range(len(rows))]


def batches(lengths: Sequence[int], max_width: int) -> Iterator[tuple[list[int], tuple[int, int], int]]:
    """Each batch's rows by index, its padded shape and its capacity in tokens.

    A batch takes the longest rows that still fit, so that short ones fill what long ones leave.
    """
    waiting: dict[int, list[int]] = {}
    for index, length in enumerate(lengths):
        waiting.setdefault(length, []).append(index)
    most_tokens = min(_power_of_two(sum(lengths)), BATCH_TOKENS)
    while waiting:
        narrower, width = _widths_around(max(waiting))
        room = capacity = max(most_tokens, width)
        most_rows, batch = min(-(-capacity // narrower), _power_of_two(len(lengths))), list[int]()
        for length in sorted(waiting, reverse=True):
            while waiting[length] and length <= room and len(batch) < most_rows:
                batch.append(waiting[length].pop())
                room -= length
            if not waiting[length]:
                del waiting[length]
        step = max(capacity // CAPACITIES, MIN_WIDTH)
        yield batch, (most_rows, min(width, max_width)), capacity - room // step * step


def _widths_around(length: int) -> tuple[int, int]:
    """The two of 4, 8, ... 64, 96, 128, 192, ... between which it lies. Wide rows' attention costs more."""
    width = max(_power_of_two(length), MIN_WIDTH)
    if width <= COARSE_WIDTH:
        return width // 2, width
    between = 3 * width // 4
    return (width // 2, between) if length <= between else (between, width)


def map_arrays(network: Callable[..., Array], model: Any, *arrays: Any) -> np.ndarray:
    """`network(model, *arrays)`, for arrays, or pytrees of them, with any number of rows."""
    count = len(jax.tree.leaves(arrays)[0])
    size, outputs = min(_power_of_two(count), BATCH_ROWS), []
    for start in range(0, count, size):
        rows = np.minimum(np.arange(start, start + size), count - 1)
        outputs.append(network(model, *jax.tree.map(operator.itemgetter(rows), arrays)))
    return np.concatenate(outputs)[:count]


def _power_of_two(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()
