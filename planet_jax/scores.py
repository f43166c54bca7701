"""Which fields PLANET's predictions are scored on, and the control shown beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

from nlg_jax.evaluation.text_metrics import score_texts

Rows = Sequence[Mapping[str, Any]]

NOTE = (
    "Keyphrases come from the reference text, so overlap scores reward copying. "
    "The copy control, which only joins the keyphrases, shows by how much."
)


def score(rows: Rows) -> dict[str, float]:
    return score_texts(
        [row["prediction"] for row in rows],
        [row["target"] for row in rows],
        [row.get("keyphrases", ()) for row in rows],
    )


def controls(rows: Rows) -> dict[str, dict[str, float]]:
    return {"copy": score([{**row, "prediction": " ".join(row["keyphrases"])} for row in rows])}
