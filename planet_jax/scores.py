"""Which fields PLANET's predictions are scored on, and the control shown beside them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from nlg_jax.evaluation import text_metrics
from nlg_jax.evaluation.scoring import Assessment, mean_scores
from nlg_jax.files import Path

Rows = Sequence[Mapping[str, Any]]

NOTE = (
    "Keyphrases come from the reference text, so overlap scores reward copying. "
    "The copy control, which only joins the keyphrases, shows by how much."
)


def announce_gaps(config: ConfigDict | None) -> None:
    """Says at the start which scores will be left out."""
    text_metrics.warn_if_no_wordnet()
    if config is not None:
        from nlg_jax.evaluation import perplexity  # imports JAX, which overlap scores do not need

        perplexity.is_available(config.scoring.language_model)


def score_file(rows: Rows, folder: Path | None, config: ConfigDict | None) -> dict[str, float]:
    """Without a run there is no language model, and so no perplexity."""
    return _overlap(rows) if config is None else _scorer(config)(rows)


def assess(
    config: ConfigDict, splits: Mapping[str, Rows], decodes: Sequence[Rows], folder: Path
) -> Assessment:
    from nlg_jax.evaluation import perplexity

    score = _scorer(config)
    results = mean_scores([score(rows) for rows in decodes])
    copy = score([{**row, "prediction": " ".join(row["keyphrases"])} for row in decodes[0]])
    labels = text_metrics.LABELS | perplexity.LABELS
    return Assessment(results, {config.system: results, "copy": copy}, {}, [NOTE], labels, "planned_texts")


def _scorer(config: ConfigDict) -> Callable[[Rows], dict[str, float]]:
    from nlg_jax.evaluation import perplexity

    language_model = perplexity.load(config.scoring.language_model)

    def score(rows: Rows) -> dict[str, float]:
        fluency = language_model.score([row["prediction"] for row in rows]) if language_model else {}
        return _overlap(rows) | {key: value for key, value in fluency.items() if key == "ppl"}

    return score


def _overlap(rows: Rows) -> dict[str, float]:
    return text_metrics.score_texts(
        [row["prediction"] for row in rows],
        [row["target"] for row in rows],
        [row.get("keyphrases", ()) for row in rows],
    )
