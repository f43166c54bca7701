"""TransSent's examples as arrays: the cached encodings, and the clauses that the decoder must write."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from input_pipeline.collation import Sizes
from input_pipeline.packing import pad_rows
from transsent_jax.encodings import side_by_side
from transsent_jax.lanes import Lanes, lanes_needed, lay_out
from transsent_jax.vocabulary import Tokens


class Clause(NamedTuple):
    encoding: np.ndarray  # [subwords, encoder width]
    labels: Tokens


class Triple(NamedTuple):
    head: Clause
    marker: int
    tail: Clause


class Batch(NamedTuple):
    encodings: Any  # [2 * examples, positions * encoder width]: a head, its tail, the next head
    markers: Any  # [examples], and -1 in padding
    clauses: Lanes  # in the order of the encodings
    tails: Lanes


class TripleLayout(NamedTuple):
    positions: int
    encoder_width: int

    def load(self, row: Triple) -> int:
        return len(row.head.labels) + 2 * len(row.tail.labels)

    def needs(self, rows: Sequence[Triple]) -> Sizes:
        labels = [clause.labels for row in rows for clause in (row.head, row.tail)]
        return lanes_needed(labels, self.positions + 1), lanes_needed(labels[1::2], self.positions + 1)

    def limits(self, examples: int) -> Sizes:
        return 2 * examples, examples

    def collate(self, rows: Sequence[Triple], examples: int, sizes: Sizes) -> Batch:
        clauses = [clause for row in rows for clause in (row.head, row.tail)]
        labels, shape = (
            [clause.labels for clause in clauses],
            (2 * examples, self.positions, self.encoder_width),
        )
        return Batch(
            side_by_side([clause.encoding for clause in clauses], shape),
            pad_rows([[row.marker for row in rows]], (1, examples), -1)[0],
            lay_out(labels, self.positions + 1, sizes[0]),
            lay_out(labels[1::2], self.positions + 1, sizes[1]),
        )
