"""Draws the losses of metrics.jsonl as SVG that can stand inside an HTML page."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

TRAINING_COLOUR = "#2f5fa8"
VALIDATION_COLOUR = "#c8551b"
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "loss",  # otherwise element ids are random, and no two reports are equal
    "font.size": 9,
    "axes.edgecolor": "#c9c6bd",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.labelcolor": "#62605a",
    "xtick.color": "#62605a",
    "ytick.color": "#62605a",
}


def draw_loss_curves(metrics: Sequence[Mapping[str, float]]) -> dict[str, str]:
    """An SVG for `loss` and for each `<term>_loss`, with its validation values as points."""
    keys = dict.fromkeys(key.removeprefix("validation_") for line in metrics for key in line)
    terms = [key for key in keys if key == "loss" or key.endswith("_loss")]
    with matplotlib.rc_context(STYLE):
        return {term: _draw(metrics, term) for term in sorted(terms, key=lambda term: term != "loss")}


def _draw(metrics: Sequence[Mapping[str, float]], term: str) -> str:
    figure = Figure(figsize=(3.1, 2.1), layout="constrained")
    axes = figure.subplots()
    steps, values = _series(metrics, term)
    # A line through one point is invisible.
    axes.plot(steps, values, ".-" if len(steps) == 1 else "-", color=TRAINING_COLOUR, linewidth=1.3)
    axes.plot(*_series(metrics, f"validation_{term}"), "o", color=VALIDATION_COLOUR, markersize=4.5)
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(axis="y", color="#eceae3")
    svg = io.StringIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    figure.savefig(svg, format="svg", transparent=True, metadata=no_metadata)
    document = svg.getvalue()
    return document[document.index("<svg") :]


def _series(metrics: Sequence[Mapping[str, float]], key: str) -> tuple[list[float], list[float]]:
    lines = [line for line in metrics if key in line]
    return [line["step"] for line in lines], [line[key] for line in lines]
