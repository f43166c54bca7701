"""The command line."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

GPU_ROWS = ["planet", "sample", "loop"]
ROWS = [
    "planet",
    "no_cl",
    "sample",
    "marker",
    "transsent",
    "transfer",
    "mask",
    "judge",
    "coherence",
    "perplexity",
]
UNSPLIT_ROWS = ["steering", "loop", "generate", "evaluate", "memory"]
ROWS += UNSPLIT_ROWS
SIDES = ("JAX", "PyTorch")
# Each option's meaning, and its default on a CPU and on a GPU.
SIZES: dict[str, tuple[str, Any, Any]] = {
    "train_batch": ("batch sizes in training", [8], [8, 128]),
    "sample_batch": ("batch sizes in sampling", [1, 8, 64], [1, 64, 1024]),
    "tails": ("numbers of TransSent's tails", [1, 512], [1, 4096]),
    "repeats": ("interleaved repeats", 3, 3),
    "steps": ("train steps in a repeat", 1, 10),
    "batches": ("sampled batches in a repeat, which peers sort by length", 4, 2),
    "tokens": ("tokens in each sampled text", 64, 150),
    "texts": ("texts for MASK negatives, coherence and perplexity", 16, 256),
    "predictions": ("predictions to evaluate", 7500, 7500),
}


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Leaves unset the options whose default depends on the device."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times both papers beside transformers and PyTorch, and prints a Markdown table.",
    )
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, help="what to time (default: all; on a GPU, planet, sample, loop)")
    for name, (meaning, cpu, gpu) in SIZES.items():
        many, text = "+" if isinstance(cpu, list) else None, f"{meaning} (default: {cpu}; on a GPU, {gpu})"
        add(f"--{name.replace('_', '-')}", nargs=many, type=_positive, metavar="N", help=text)
    add("--dtypes", nargs="+", choices=("float32", "bfloat16"), help="(default: those that suit the device)")
    add(
        "--compile", action=argparse.BooleanOptionalAction, help="also time torch.compile (default: on a GPU)"
    )
    add("--only", choices=SIDES, help="run one side and compare nothing, for a profiler")
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder with PLANET's train.jsonl (default: synthetic records)",
    )
    add("--pairs", type=Path, metavar="DIR", help="the same for TransSent")
    add("--inputs", choices=("short", "long"), help="only the shortest or longest tenth of PLANET's inputs")
    add("--tiny", action="store_true", help="a very small model, to check that everything runs")
    options = parser.parse_args(arguments)
    if options.only and set(options.rows or ROWS) & set(UNSPLIT_ROWS):
        parser.error(f"--only needs --rows, without {', '.join(UNSPLIT_ROWS)}")
    return options


def fill_defaults(options: argparse.Namespace, device: str) -> None:
    for name, (_, cpu, gpu) in (SIZES | {"rows": ("", ROWS, GPU_ROWS), "compile": ("", False, True)}).items():
        if getattr(options, name) is None:
            setattr(options, name, cpu if device == "cpu" else gpu)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
