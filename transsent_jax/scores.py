"""ACC, perplexity and diversity, with the controls that show how far ACC can be trusted."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import nltk
from ml_collections import ConfigDict

from input_pipeline.text import text_key
from nlg_jax.evaluation import perplexity
from nlg_jax.evaluation.scoring import FLUENCY_LABELS, Assessment, Presentation, Table, mean_scores
from nlg_jax.evaluation.tallies import Tally
from nlg_jax.files import Path
from transsent_jax import dependence, task
from transsent_jax.backbone import Records
from transsent_jax.config import DIALOGUE, ENCODER, JUDGE
from transsent_jax.marker_judge import make_pairs, predict_markers
from transsent_jax.stored_run import StoredRun
from transsent_jax.writer import TailWriter

SHOWN_TURNS = 3
ACC_KEYS = {"acc": ENCODER, "acc_separate": JUDGE}
NOTE = (
    "ACC asks a judge which marker joins a head and a tail, and one stock tail for each marker can satisfy "
    "it. Read it beside the real and constant tails, the share of unique tails and the shuffled-head loss."
)
LABELS = {
    "acc": ("ACC", "Pairs whose marker the run's own encoder guesses, as in the paper, in %"),
    "acc_separate": ("ACC, separate judge", "The same from a judge trained apart, in %"),
    **FLUENCY_LABELS,
    "distinct1": ("Distinct-1", "Different words among all the tails' words, in %"),
    "distinct2": ("Distinct-2", "The same for word pairs, in %"),
    "unique_tails": ("Unique tails", "Different tails among all, in %"),
    "unique_heads": ("Unique heads", "Different heads among all, in %"),
}
CONTROL_LABELS = {
    "judge_accuracy": "ACC, real tails",
    "acc_constant_tails": "ACC, constant tails",
    "ppl_real": "Perplexity, real",
    "tail_loss": "Tail loss",
    "tail_loss_shuffled": "With shuffled heads",
}


def announce_gaps(config: ConfigDict | None) -> None:
    """Says at the start which scores will be left out."""
    if config is not None:
        perplexity.is_available(config.scoring.language_model)


def score_file(rows: Records, folder: Path | None, config: ConfigDict | None) -> dict[str, float]:
    """Without a run there is no judge, so only diversity is scored."""
    pairs = written_pairs(rows)
    if folder is None or config is None:
        return diversity(pairs)
    scorer = Scorer(StoredRun(folder, config))
    scores = scorer.score(pairs)
    if all({"head", "marker", "tail"} <= row.keys() and "markers" not in row for row in rows):
        scores["judge_accuracy"] = _accuracy(scorer.verdicts(rows, ENCODER))
    return scores


def assess(
    config: ConfigDict, splits: Mapping[str, Records], decodes: Sequence[Records], folder: Path
) -> Assessment:
    scorer, real = Scorer(run := StoredRun(folder, config)), list(splits[config.decode.split])
    pairs = written_pairs(decodes[0])
    each = [scorer.score(written_pairs(rows)) for rows in decodes]
    columns = {
        config.system: mean_scores(each),
        "real tails": scorer.score(real),
        "constant tails": scorer.score(with_constant_tails(pairs, splits["train"])),
    }
    writer, losses = task.load(folder, {}), {}
    if isinstance(writer, TailWriter):
        losses["Tails, given their heads"] = ("tail_loss", dependence.tail_losses(writer, real))
        if config.task == DIALOGUE:
            losses["Heads, given their contexts"] = ("head_loss", dependence.head_losses(writer, real))

    results = columns[config.system] | {
        "judge_accuracy": columns["real tails"]["acc"],
        "judge_accuracy_separate": columns["real tails"]["acc_separate"],
        "acc_constant_tails": columns["constant tails"]["acc"],
        **{f"{key}_real": value for key, value in columns["real tails"].items() if key in ("ppl", "nll")},
        **{
            name + end: x
            for name, both in losses.values()
            for end, x in zip(("", "_shuffled"), both, strict=True)
        },
    }
    markers, verdicts = run.backbone.markers, scorer.verdicts(pairs, ENCODER)
    by_marker = {
        marker: {LABELS[key][0]: value for key, value in scorer.score(own).items() if key != "unique_heads"}
        | {"Judge on real tails": _accuracy([v for v in scorer.verdicts(real, ENCODER) if v[0] == marker])}
        for marker in markers
        if (own := [pair for pair in pairs if pair["marker"] == marker])
    }
    results |= {f"acc_{marker}": row["ACC"] for marker, row in by_marker.items()}
    confusion = Counter(verdicts)
    tables: dict[str, Any] = {
        "By marker": by_marker,
        "Confusion: the marker asked for (rows) and the encoder's guess": {
            asked: {guess: confusion[asked, guess] for guess in markers} for asked in markers
        },
        "Loss of real clauses, in nats for each subword": {
            label: {"Own": f"{own:.3f}", "Shuffled": f"{shuffled:.3f}"}
            for label, (_, (own, shuffled)) in losses.items()
        },
    }
    each = [results | scores for scores in each]  # so that a comparison has the controls too
    return Assessment(results, columns, {k: v for k, v in tables.items() if v}, [NOTE], LABELS, "pairs", each)


def as_written(rows: Records, folder: Path, config: ConfigDict) -> list[dict[str, Any]]:
    """Another system's rows, joined by the run's own rule, so that raters cannot tell them apart."""
    join, pairs = StoredRun(folder, config).backbone.spelling.sentence, written_pairs(rows)
    return [{**row, "sentence": join(**pair)} for row, pair in zip(rows, pairs, strict=True)]


def presentation(task: str) -> Presentation:
    def shown(row: Mapping[str, Any]) -> dict[str, str]:
        (pair,) = written_pairs([row])
        context = {"context": " / ".join(row["context"][-SHOWN_TURNS:])} if task == DIALOGUE else {}
        return context | {"marker": pair["marker"], "text": row["sentence"]}

    paper = "Dialogue (Table 4)" if task == DIALOGUE else f"{task.replace('_', ' ').capitalize()} (Table 3)"
    controls = ["acc_separate", "unique_tails", "unique_heads", "distinct1", "distinct2"]
    return Presentation(
        tables=[
            Table(paper, ["acc", "ppl", "nll"]),
            Table("A separate judge, and diversity", controls),
            Table("Controls", list(CONTROL_LABELS)),
        ],
        figures=[Table("ACC beside diversity", ["acc", "acc_separate", "unique_tails"])],
        labels=LABELS | {key: (label, "") for key, label in CONTROL_LABELS.items()},
        directions={"ppl": -1, "nll": -1} | dict.fromkeys(CONTROL_LABELS, 0),
        notes=[NOTE],
        group_field="head",
        shown=shown,
        criteria={
            "grammaticality": "1 cannot be read as English, 3 has clear mistakes, 5 has none.",
            "coherence": "1 joins clauses that the marker does not fit, 3 fits loosely, 5 fits exactly.",
        },
        rated_samples=200,
    )


class Scorer:
    """Remembers each pair's verdicts and each sentence's surprise, so that subsets cost nothing more."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._judge = run, functools.cache(run.judge)
        self._guesses: dict[tuple[str, str, str], str] = {}
        self._language_model = perplexity.load(run.config.scoring.language_model)

    def verdicts(self, pairs: Records, stage: str) -> list[tuple[str, str]]:
        """Each pair's marker, and the guess of the judge that `stage` trained. An empty tail gets none."""
        backbone, positions = self._run.backbone, self._run.config.model.positions
        keys = [(stage, pair["head"], pair["tail"]) for pair in pairs]
        new = {key: pair for key, pair in zip(keys, pairs, strict=True) if key not in self._guesses}
        if new:
            guesses = predict_markers(
                self._judge(stage), make_pairs([*new.values()], backbone, positions), positions
            )
            self._guesses |= {key: backbone.markers[guess] for key, guess in zip(new, guesses, strict=True)}
        asked = [backbone.markers[backbone.marker_id(pair["marker"])] for pair in pairs]
        return [
            (marker, self._guesses[key] if key[2] else "") for marker, key in zip(asked, keys, strict=True)
        ]

    def score(self, pairs: Records) -> dict[str, float]:
        scores = {key: _accuracy(self.verdicts(pairs, stage)) for key, stage in ACC_KEYS.items()}
        if self._language_model:
            join = self._run.backbone.spelling.sentence
            scores |= self._language_model.score([join(p["head"], p["marker"], p["tail"]) for p in pairs])
        return scores | diversity(pairs)


def written_pairs(rows: Records) -> list[dict[str, str]]:
    return [
        {
            "head": row.get("generated_head") or row.get("head", ""),
            "marker": (row.get("generated_marker") or row["marker"]).strip().lower(),
            "tail": row["prediction"],
        }
        for row in rows
    ]


def with_constant_tails(pairs: Records, train: Records) -> list[dict[str, str]]:
    """Gives every pair its marker's most frequent training tail."""
    counts = Counter((record["marker"], record["tail"]) for record in train)
    constant = dict(key for key, _ in reversed(counts.most_common()))
    return [{**pair, "tail": constant.get(pair["marker"], "")} for pair in pairs]


def diversity(pairs: Records) -> dict[str, float]:
    tails = [nltk.word_tokenize(pair["tail"].lower(), preserve_line=True) for pair in pairs]
    scores = {
        f"distinct{n}": _share_distinct([g for tail in tails for g in nltk.ngrams(tail, n)]) for n in (1, 2)
    }
    return scores | {
        f"unique_{part}s": _share_distinct([text_key(p[part]) for p in pairs]) for part in ("tail", "head")
    }


def _share_distinct(items: Sequence[object]) -> float:
    return 100 * len(set(items)) / max(len(items), 1)


def _accuracy(verdicts: Sequence[tuple[str, str]]) -> float:
    return Tally.mean([100.0 * (asked == guess) for asked, guess in verdicts])
