"""The command line."""

import argparse
from collections.abc import Sequence
from pathlib import Path

ROWS = ("planet", "no_cl", "sample", "marker", "transsent", "transfer")
# A CPU does little in each repeat, so that the whole run takes minutes.
DEFAULTS = {
    "cpu": {"repeats": 3, "steps": 1, "batches": 1, "tokens": 64, "compile": False},
    "cuda": {"repeats": 5, "steps": 20, "batches": 2, "tokens": 150, "compile": True},
}


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """Leaves unset the options whose default depends on the device."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Times both papers beside transformers and PyTorch, and prints a Markdown table.",
    )
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=ROWS, help="what to time (default: all)")
    add("--train-batch", nargs="+", type=_positive, default=[8], metavar="N", help="batch sizes (default: 8)")
    add("--sample-batch", nargs="+", type=_positive, default=[1, 32], metavar="N", help="(default: 1 32)")
    add("--tails", nargs="+", type=_positive, default=[1, 512], metavar="N", help="(default: 1 512)")
    for name, meaning in {
        "repeats": "interleaved repeats",
        "steps": "train steps in a repeat",
        "batches": "sampled batches in a repeat",
        "tokens": "tokens in each sampled text",
    }.items():
        defaults = f"{DEFAULTS['cpu'][name]} on CPU, {DEFAULTS['cuda'][name]} on GPU"
        add(f"--{name}", type=_positive, metavar="N", help=f"{meaning} (default: {defaults})")
    add("--dtypes", nargs="+", choices=("float32", "bfloat16"), help="(default: those that suit the device)")
    add("--compile", action=argparse.BooleanOptionalAction, help="also time torch.compile (default: on GPU)")
    add(
        "--data",
        type=Path,
        metavar="DIR",
        help="a folder with PLANET's train.jsonl (default: synthetic records)",
    )
    add("--pairs", type=Path, metavar="DIR", help="the same for TransSent")
    add("--tiny", action="store_true", help="a very small model, to check that everything runs")
    return parser.parse_args(arguments)


def fill_defaults(options: argparse.Namespace, device: str) -> None:
    for name, value in DEFAULTS[device].items():
        if getattr(options, name) is None:
            setattr(options, name, value)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
