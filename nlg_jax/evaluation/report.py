"""A run's report: one HTML page that needs no other file and no network."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from nlg_jax.evaluation import loss_curves
from nlg_jax.evaluation.highlights import split_into_stretches
from nlg_jax.evaluation.phrases import phrases_in
from nlg_jax.files import write_text

SAMPLES_SHOWN = 20

SCORE_LABELS = {
    "bleu2": ("BLEU-2", "Words and word pairs of the output that the reference has too, in %"),
    "bleu3": ("BLEU-3", "The same, with runs of up to three words, in %"),
    "rouge2_recall": ("ROUGE-2 recall", "The reference's word pairs that the output has, in %"),
    "rougeL_recall": ("ROUGE-L recall", "The reference's words that the output has in the same order, in %"),
    "meteor": ("METEOR", "Overlap with the reference that also counts stems and synonyms, in %"),
    "length": ("Length", "Words and punctuation marks per output"),
    "distinct1": ("Distinct-1", "Different words per output"),
    "distinct2": ("Distinct-2", "Different word pairs per output"),
    "distinct3": ("Distinct-3", "Different runs of three words per output"),
    "keyphrase_coverage": ("Keyphrase coverage", "Given keyphrases that occur in the output, in %"),
}
LOSS_LABELS = {"loss": "Total loss", "bow_loss": "Bag-of-words loss"}


def write_report(
    path: Path,
    *,
    title: str,
    notes: Sequence[str],
    scores: Mapping[str, Mapping[str, float]],
    metrics: Sequence[Mapping[str, float]],
    predictions: Sequence[Mapping[str, Any]],
    tables: Mapping[str, Mapping[str, Mapping[str, object]]],
    config: Mapping[str, Any],
) -> None:
    """`scores` is {system: {key: value}} and `tables` is {heading: {row: {column: value}}}.

    `metrics` and `predictions` are the lines of a run's metrics.jsonl and predictions.jsonl.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(columns=_columns, cell=_format_cell)
    environment.globals.update(phrases_in=phrases_in, split_into_stretches=split_into_stretches)
    page = environment.get_template("report.html.jinja").render(
        title=title,
        notes=notes,
        scores=scores,
        score_labels=SCORE_LABELS,
        curves=loss_curves.draw_loss_curves(metrics),
        loss_labels=LOSS_LABELS,
        training_colour=loss_curves.TRAINING_COLOUR,
        validation_colour=loss_curves.VALIDATION_COLOUR,
        samples=predictions[:SAMPLES_SHOWN],
        prediction_count=len(predictions),
        tables=tables,
        config=json.dumps(dict(config), indent=2, ensure_ascii=False, default=str),
    )
    write_text(path, page)


def _columns(rows: Mapping[str, Mapping[str, object]]) -> list[str]:
    return list(dict.fromkeys(column for row in rows.values() for column in row))


def _format_cell(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:.2g}" if 0 < abs(value) < 1 else f"{value:,.1f}"
    return f"{value:,}" if type(value) is int else str(value)
