"""Memory and collective traffic for each chip and step, read from programs compiled for virtual CPU devices.

python -m benchmarks.meshes
"""

import dataclasses
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from flax import nnx
from jax.sharding import AbstractMesh, Mesh

from benchmarks.pair_workload import PairWorkload
from benchmarks.planet_training import planet_training
from benchmarks.training import Training
from benchmarks.transsent_training import transsent_training
from benchmarks.workload import Workload
from input_pipeline.collation import Collator
from nlg_jax.training.mesh import AXES, make_mesh
from nlg_jax.training.optimiser import make_optimiser
from nlg_jax.training.step import LEAST_MEMORY, Steps

LARGE: dict[str, Any] = {"d_model": 1024} | {
    f"{stack}_{part}": size
    for stack in ("encoder", "decoder")
    for part, size in {"layers": 12, "attention_heads": 16, "ffn_dim": 4096}.items()
}
# What a device sends in a ring of n, as a multiple of the operation's result.
SENT = {
    "all-reduce": lambda n: 2 * (n - 1) / n,
    "all-gather": lambda n: (n - 1) / n,
    "all-to-all": lambda n: (n - 1) / n,
    "reduce-scatter": lambda n: n - 1,
    "collective-permute": lambda n: 1,
}


class Case(NamedTuple):
    model: str
    shape: tuple[int, int, int]
    batch: int
    accumulate: int = 1
    remat: bool = False


CASES = [
    *(Case("BART-base", shape, 64) for shape in [(8, 1, 1), (1, 8, 1), (2, 2, 2)]),
    *(Case("BART-base", shape, 512) for shape in [(64, 1, 1), (8, 8, 1)]),
    Case("BART-large", (1, 1, 1), 8, accumulate=8, remat=True),
    Case("BART-large", (1, 8, 1), 64, remat=True),
    Case("BART-large", (8, 8, 1), 512, remat=True),
    Case("TransSent", (8, 1, 1), 512),
    Case("TransSent", (64, 1, 1), 4096),
]


def abstract_step(training: Training, mesh: Mesh | AbstractMesh, case: Case) -> tuple[Any, tuple[Any, ...]]:
    """The jitted train step in bfloat16, and arguments to trace it with."""
    model = nnx.eval_shape(lambda: training.build("bfloat16", nnx.Rngs(0)))
    model.set_attributes(remat=case.remat, raise_if_not_found=False)
    steps = Steps(
        model, training.loss, make_optimiser(1e-4, 0.01, lambda _: False, 1), mesh, 0, case.accumulate
    )
    rng = np.random.default_rng(0)
    rows = [training.draw_row(rng) for _ in range(case.batch)]
    batch = Collator(training.layout, [rows], 1, case.batch, steps.shards)(rows)
    return steps.train, (steps.abstract_state, batch, np.int32(1))


def bytes_sent(program: str) -> float:
    """By one device in one run of a compiled program. A loop's collectives count once for each turn."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) \(.*?\{\n(.*?)^\}", program, re.MULTILINE | re.DOTALL))

    def total(name: str) -> Iterator[float]:
        for line in bodies[name].splitlines():
            if found := re.search(rf"= (.*?) ({'|'.join(SENT)})\(", line):
                arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", found[1])
                size = sum(
                    int(bits or 8) / 8 * math.prod(map(int, re.findall(r"\d+", dims)))
                    for bits, dims in arrays
                )
                yield size * SENT[found[2]](_group_size(line))
            turns = re.search(r'known_trip_count":\{"n":"(\d+)"', line)
            for called in re.findall(r"(?:body|calls)=%([\w.-]+)", line):
                yield (int(turns[1]) if turns else 1) * sum(total(called))

    return sum(total(re.findall(r"^ENTRY %(\S+)", program, re.MULTILINE)[0]))


def _group_size(line: str) -> int:
    if found := re.search(r"replica_groups=\[\d+,(\d+)\]", line):
        return int(found[1])
    if found := re.search(r"replica_groups=mesh\[(.*?)\].*?\{(.*?)\}", line):
        sizes = dict(re.findall(r"'(\w+)'=(\d+)", found[1]))
        return math.prod(
            int(part or sizes[axis]) for axis, part in re.findall(r"'(\w+)'(?::\(\d+\)(\d+))?", found[2])
        )
    if found := re.search(r"(?:replica_groups|source_target_pairs)=\{\{([\d,]+)\}", line):
        return found[1].count(",") + 1
    raise ValueError(f"cannot read the groups of {line}")


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 64)
    base = Workload.make(None, tiny=False)
    trainings = {
        "BART-base": planet_training(base, "planet", 8),
        "BART-large": planet_training(
            dataclasses.replace(base, shape=dataclasses.replace(base.shape, **LARGE)), "planet", 8
        ),
        "TransSent": transsent_training(PairWorkload.make(None, tiny=False)),
    }
    print("| Model | Mesh | Batch | Settings | State | Scratch | Sent |\n|---|---|--:|---|--:|--:|--:|")
    for case in CASES:
        mesh = make_mesh(dict(zip(AXES, case.shape, strict=True)), case.batch, case.accumulate)
        with mock.patch("jax.default_backend", return_value="tpu"):  # the accelerators' program
            step, arguments = abstract_step(trainings[case.model], mesh, case)
            lowered = step.lower(*arguments)
        compiled = lowered.compile(LEAST_MEMORY | {"xla_backend_optimization_level": 0})
        memory = compiled.memory_analysis()
        sizes = memory.argument_size_in_bytes, memory.temp_size_in_bytes, bytes_sent(compiled.as_text())
        chosen = ", ".join(["remat"] * case.remat + [f"accumulate={case.accumulate}"] * (case.accumulate > 1))
        cells = [
            case.model,
            "×".join(map(str, case.shape)),
            case.batch,
            chosen,
            *(f"{x / 1e9:.2f}" for x in sizes),
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
