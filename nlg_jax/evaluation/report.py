"""A run's report: one HTML page that needs no other file and no network."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from nlg_jax.evaluation import loss_curves
from nlg_jax.evaluation.highlights import split_into_stretches
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.evaluation.scoring import Assessment
from nlg_jax.files import Path, write_text

SAMPLES_SHOWN = 20

LOSS_LABELS = {"loss": "Total loss", "bow_loss": "Bag-of-words loss", "kl_loss": "KL loss"}


def write_report(
    path: Path,
    *,
    title: str,
    assessment: Assessment,
    metrics: Mapping[str, Sequence[Mapping[str, float]]],
    predictions: Sequence[Mapping[str, Any]],
    config: Mapping[str, Any],
) -> None:
    """`metrics` has the lines of each stage's metrics.jsonl, and `predictions` those of predictions.jsonl."""
    page = render(
        "report.html",
        title=title,
        **assessment._asdict(),
        stages={stage: loss_curves.draw_loss_curves(rows) for stage, rows in metrics.items() if rows},
        loss_labels=LOSS_LABELS,
        training_colour=loss_curves.TRAINING_COLOUR,
        validation_colour=loss_curves.VALIDATION_COLOUR,
        samples=predictions[:SAMPLES_SHOWN],
        prediction_count=len(predictions),
        config=json.dumps(dict(config), indent=2, ensure_ascii=False, default=str),
    )
    write_text(path, page)


def render(template: str, **values: Any) -> str:
    """Fills a template. An HTML page has every value escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=not template.endswith(".md"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(column_names=_columns, cell=_format_cell)
    environment.globals.update(phrases_in=phrases_in, split_into_stretches=split_into_stretches)
    return environment.get_template(f"{template}.jinja").render(**values)


def _columns(rows: Mapping[str, Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(column for row in rows.values() for column in row))


def _format_cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 1 else f"{value:,.1f}"
    return f"{value:,}" if type(value) is int else str(value)
