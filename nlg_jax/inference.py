"""Runs a network over rows of token ids of any lengths, with little padding and few shapes."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from nlg_jax.spreading import spread

BATCH_TOKENS = 1024
CAPACITIES = 4  # a width's last batch is seldom full, and may take a smaller one
MIN_WIDTH = 8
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
    most_tokens = min(_power_of_two(sum(map(len, rows))), BATCH_TOKENS)
    outputs: dict[int, np.ndarray] = {}

    def width_for(index: int) -> int:
        return min(max(_power_of_two(len(rows[index])), MIN_WIDTH), max_width)

    order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
    for width, indices in itertools.groupby(order, width_for):
        capacity = max(most_tokens, width)
        most_rows = min(2 * capacity // width, _power_of_two(len(rows)))  # a row fills over half its width
        for batch in _fill([(index, len(rows[index])) for index in indices], most_rows, capacity):
            mask, ids = np.zeros((most_rows, width), bool), np.zeros((most_rows, width), np.int32)
            mask[: len(batch)] = np.arange(width) < np.array([[len(rows[index])] for index in batch])
            ids[mask] = [token for index in batch for token in rows[index]]
            spare = (capacity - int(mask.sum())) // (step := max(capacity // CAPACITIES, MIN_WIDTH)) * step
            outputs.update(zip(batch, np.asarray(network(model, ids, mask, capacity - spare)), strict=False))
    return [outputs[index] for index in range(len(rows))]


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


def _fill(lengths: Sequence[tuple[int, int]], most_rows: int, capacity: int) -> Iterator[list[int]]:
    batch: list[int] = []
    tokens = 0
    for index, length in lengths:
        if len(batch) == most_rows or tokens + length > capacity:
            yield batch
            batch, tokens = [], 0
        batch.append(index)
        tokens += length
    yield batch
