"""What coverage, outlines and candidates cost, beside JAX's own plain sampling of as many tokens."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.machine import Field, jax_name
from benchmarks.sampling import fixed_length_config, typical_records
from benchmarks.timing import Contestant, Result, race
from benchmarks.workload import Workload, ready_to_infer
from input_pipeline.rows import Record
from planet_jax.writer import Writer

CANDIDATES = 4
TOKENS_PER_SENTENCE = 20


def time_steering(workload: Workload, batch_size: int, tokens: int, field: Field) -> Iterator[Result]:
    dtype, plain = field.dtypes[0], fixed_length_config(batch_size, tokens)
    model = ready_to_infer(functools.partial(workload.planet, plain, dtype))
    records, count = typical_records(workload, batch_size), max(tokens // TOKENS_PER_SENTENCE, 1)
    outlined = [row | {"outline": [row["keyphrases"][at::count] for at in range(count)]} for row in records]

    def contestant(some: Sequence[Record], **decode: Any) -> Contestant:
        writer = Writer(model, workload.vocabulary, fixed_length_config(batch_size, tokens, **decode))
        writer.generate_all(some)
        return lambda repeat: len(writer.generate_all(some, repeat)) * tokens * decode.get("candidates", 1)

    steered = {
        "`cover`": contestant(records, cover=True),
        "An outline": contestant(outlined),
        f"{CANDIDATES} candidates": contestant(
            records[: -(-batch_size // CANDIDATES)], candidates=CANDIDATES
        ),
    }
    rates = race(steered | {"plain": contestant(records)}, field.repeats, "Steering")
    for name in steered:
        both = {jax_name(dtype): rates[name], f"Plain {dtype} sampling": rates["plain"]}
        yield Result(f"{name}, {tokens} tokens, batch {batch_size}", "tokens/s", both)
