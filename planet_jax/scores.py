"""Which fields PLANET's predictions are scored on, and the control shown beside them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from nlg_jax.evaluation import text_metrics
from nlg_jax.evaluation.scoring import FLUENCY_LABELS, Assessment, Presentation, Table, mean_scores
from nlg_jax.files import Path
from planet_jax.baselines.copy import Copier
from planet_jax.config import NEGATIVES
from planet_jax.texts import SUGGESTED

Rows = Sequence[Mapping[str, Any]]

NOTE = (
    "Keyphrases come from the reference text, so overlap scores reward copying. "
    "The copy control, which only joins the keyphrases, shows by how much."
)


LABELS = (
    text_metrics.LABELS
    | FLUENCY_LABELS
    | {
        "coherence": ("Coherence", "From 0 to 1, by a BERT that learnt to tell texts from their shuffles"),
        "coherence_judge_accuracy": (
            "Judge's accuracy",
            "References that it scores above their shuffles, in %",
        ),
    }
)
UNAIDED = "unaided_"  # starts the scores of texts whose keyphrases were suggested
UNAIDED_NOTE = (
    "Scores marked as unaided had no help from the reference: the keyphrases came from similar training "
    "statements. They cannot be set beside the others."
)
LABELS |= {UNAIDED + key: (f"{name}, unaided", meaning) for key, (name, meaning) in LABELS.items()}
_COHERENCE = ("coherence", "coherence_judge_accuracy")


def announce_gaps(config: ConfigDict | None) -> None:
    """Says at the start which scores will be left out."""
    text_metrics.warn_if_no_wordnet()
    if config is not None:
        from nlg_jax.evaluation import perplexity  # imports JAX, which overlap scores do not need

        perplexity.is_available(config.scoring.language_model)


def score_file(rows: Rows, folder: Path | None, config: ConfigDict | None) -> dict[str, float]:
    """Without a run there is neither a language model nor a judge."""
    return _apart(_overlap if folder is None or config is None else _scorer(folder, config), rows)


def assess(
    config: ConfigDict, splits: Mapping[str, Rows], decodes: Sequence[Rows], folder: Path
) -> Assessment:
    score = functools.partial(_apart, _scorer(folder, config))
    each = [score(rows) for rows in decodes]
    copies = Copier(config).write([{"keyphrases": _phrases(row)} for row in decodes[0]], 0)
    copy = score([{**row, "prediction": text.text} for row, text in zip(decodes[0], copies, strict=True)])
    results = mean_scores(each)
    notes = [UNAIDED_NOTE if SUGGESTED in decodes[0][0] else NOTE]
    return Assessment(
        results, {config.system: results, "copy": copy}, {}, notes, LABELS, "planned_texts", each
    )


def as_written(rows: Rows, folder: Path, config: ConfigDict) -> Rows:
    """Another system's rows, as raters will see them."""
    return rows


def presentation(task: str) -> Presentation:
    ablations = ["planet", *(f"no_{kind}" for kind in NEGATIVES), "no_cl"]
    return Presentation(
        tables=[
            Table("Overlap with the reference (Table 2)", ["bleu2", "rouge2_recall", "meteor", "length"]),
            Table("Coherence without each kind of negative (Table 3)", _COHERENCE, ablations),
            Table("Longer overlaps (Tables 5 and 6)", ["bleu3", "rougeL_recall"]),
            Table(
                "Coherence, fluency and coverage", [*_COHERENCE, "ppl", "repetition", "keyphrase_coverage"]
            ),
            Table(
                "From the statement alone, with no help from the reference",
                [UNAIDED + key for key in ("bleu2", "rouge2_recall", "meteor", "length", "coherence", "ppl")],
            ),
        ],
        figures=[
            Table("Distinct n-grams per output (Figure 5)", ["distinct1", "distinct2", "distinct3"]),
            Table("Coherence (Figure 6)", _COHERENCE),
            Table("Keyphrases in the output (Figure 7)", ["keyphrase_coverage"]),
        ],
        labels=LABELS,
        directions={
            mode + key: sign
            for key, sign in {"ppl": -1, "repetition": -1, "length": 0}.items()
            for mode in ("", UNAIDED)
        },
        notes=[NOTE],
        group_field="statement",
        shown=lambda row: {
            "statement": row["statement"],
            "given phrases": "; ".join(row.get("keyphrases", ())),
            "text": row["prediction"],
        },
        criteria={
            "relatedness": "1 is about something else, 3 touches the topic, 5 answers the statement.",
            "coherence": "1 is unconnected, 3 has one topic but jumps, 5 leads from point to point.",
            "richness": "1 says nothing specific, 3 makes a few points, 5 makes enough to be a strong piece.",
            "keyphrase_use": "1 ignores or misuses the phrases, 3 uses some well, 5 builds on them.",
        },
        rated_samples=50,
    )


def _apart(score: Callable[[Rows], dict[str, float]], rows: Rows) -> dict[str, float]:
    groups = {
        "": [row for row in rows if SUGGESTED not in row],
        UNAIDED: [row for row in rows if SUGGESTED in row],
    }
    return {mode + key: value for mode, own in groups.items() if own for key, value in score(own).items()}


def _phrases(row: Mapping[str, Any]) -> Sequence[str]:
    return row.get(SUGGESTED, row.get("keyphrases", ()))


def _scorer(folder: Path, config: ConfigDict) -> Callable[[Rows], dict[str, float]]:
    from nlg_jax.evaluation import perplexity
    from planet_jax import coherence

    language_model, judge = perplexity.load(config.scoring.language_model), coherence.load(folder, config)

    def score(rows: Rows) -> dict[str, float]:
        texts = [row["prediction"] for row in rows]
        fluency = language_model.score(texts) if language_model else {}
        judged = judge.score(texts, config.decode.split) if judge else {}
        return _overlap(rows) | judged | {key: value for key, value in fluency.items() if key == "ppl"}

    return score


def _overlap(rows: Rows) -> dict[str, float]:
    return text_metrics.score_texts(
        [row["prediction"] for row in rows],
        [row["target"] for row in rows],
        list(map(_phrases, rows)),
    )
