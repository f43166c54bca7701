"""Clauses laid end to end in lanes of equal length, so that an LSTM spends almost no step on padding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from transsent_jax.vocabulary import START, UNKNOWN, Tokens


class Lanes(NamedTuple):
    inputs: Any  # [length, lanes]; START opens a clause, and clears the LSTM's state
    labels: Any  # [length, lanes]; UNKNOWN in padding, and never scored
    clause: Any  # [length, lanes], the number of the clause that a cell belongs to


def places(clauses: Sequence[Tokens], length: int) -> list[tuple[int, int]]:
    """Each clause's lane and first step: longest first, each into the fullest lane that has room."""
    lanes_with_room: list[list[int]] = [[] for _ in range(length + 1)]
    found, lanes = {}, 0
    for number in sorted(range(len(clauses)), key=lambda number: -len(clauses[number])):
        size = len(clauses[number])
        room = next((room for room in range(size, length) if lanes_with_room[room]), length)
        lane = lanes_with_room[room].pop() if room < length else lanes
        lanes = max(lanes, lane + 1)
        lanes_with_room[room - size].append(lane)
        found[number] = lane, length - room
    return [found[number] for number in range(len(clauses))]


def lanes_needed(clauses: Sequence[Tokens], length: int) -> int:
    return 1 + max(lane for lane, _ in places(clauses, length))


def lay_out(labels: Sequence[Tokens], length: int, lanes: int, read: Sequence[Tokens] | None = None) -> Lanes:
    """The decoder reads `read`, by default the labels themselves, one step late."""
    laid = Lanes(*(np.full((length, lanes), fill, np.int32) for fill in (START, UNKNOWN, 0)))
    for number, (lane, start) in enumerate(places(labels, length)):
        stop = start + len(labels[number])
        laid.inputs[start + 1 : stop, lane] = (read or labels)[number][:-1]
        laid.labels[start:stop, lane] = labels[number]
        laid.clause[start:stop, lane] = number
    return laid
