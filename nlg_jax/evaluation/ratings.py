"""Blinded sheets for people to rate, and the statistics of what they hand back."""

import csv
import io
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import krippendorff
import numpy as np

from nlg_jax.errors import UsageError
from nlg_jax.evaluation.scoring import Presentation
from nlg_jax.hashing import content_hash

Rows = Sequence[Mapping[str, Any]]

ITEM, BEST = "item", "best"
SCALE = range(1, 6)
_TICKS = dict.fromkeys(("x", "1", "yes", "y", "true"), True) | dict.fromkeys(
    ("", "0", "no", "n", "false"), False
)


def make_sheets(
    predictions: Mapping[str, Rows], style: Presentation, samples: int, raters: int, seed: int
) -> tuple[list[str], dict[str, Any]]:
    """Each rater's CSV text, and the key. All rate the same outputs, each in an order of their own."""
    rng, items, groups = np.random.default_rng(seed), {}, []
    chosen = rng.permutation(len(next(iter(predictions.values()))))[:samples].tolist()
    for number, at in enumerate(chosen, 1):
        group = []
        for system, rows in predictions.items():
            shown = style.shown(rows[at])
            # It opens with a word, so that no spreadsheet takes it for a number or a date.
            item = f"item-{content_hash(seed, at, system, shown)[:10]}"
            items[item] = {"system": system, "sample": number, "id": rows[at].get("id")}
            group.append(
                {ITEM: item, "sample": number, **shown, **dict.fromkeys([*style.criteria, BEST], "")}
            )
        groups.append(group)
    sheets = [
        _csv([group[at] for group in groups for at in rng.permutation(len(group))]) for _ in range(raters)
    ]
    return sheets, {"criteria": list(style.criteria), "systems": list(predictions), "items": items}


def guide(style: Presentation) -> str:
    lines = [
        "Rows with the same sample number answer the same input. Rate each text from 1 (worst) to 5 (best).",
        "",
        *(f"{criterion}: {meaning}" for criterion, meaning in style.criteria.items()),
        "",
        f"Then put an x under {BEST} for the best text of each sample. Ties may each have one.",
        f"Leave the {ITEM} column as it is, and save the sheet as CSV.",
    ]
    return "\n".join(lines) + "\n"


def score(sheets: Mapping[str, Rows], key: Mapping[str, Any]) -> dict[str, Any]:
    """A sheet is one rater's. Empty cells are left out, and so are samples with no best text."""
    ratings: dict[str, dict[tuple[str, str], int]] = {criterion: {} for criterion in key["criteria"]}
    firsts: dict[str, list[float]] = defaultdict(list)
    for rater, rows in sheets.items():
        by_item = _by_item(rows, key["items"], rater)
        for item, row in by_item.items():
            for criterion, given in ratings.items():
                if cell := _cell(row, criterion):
                    given[rater, item] = _rating(cell, f"{rater}, {item}: {criterion}")
        best = {item for item, row in by_item.items() if _is_ticked(_cell(row, BEST), f"{rater}, {item}")}
        ranked = {key["items"][item]["sample"] for item in best}
        for item, origin in key["items"].items():
            if origin["sample"] in ranked:
                firsts[origin["system"]].append(100.0 * (item in best))
    if not any(ratings.values()) and not firsts:
        raise UsageError("the sheets hold no rating")

    def of_system(system: str) -> dict[str, float | None]:
        means = {
            criterion: _mean(x for (_, item), x in given.items() if key["items"][item]["system"] == system)
            for criterion, given in ratings.items()
        }
        return means | {"top1": _mean(firsts[system])}

    return {
        "systems": {system: of_system(system) for system in key["systems"]},
        "alpha": {criterion: _alpha(given, sheets, key["items"]) for criterion, given in ratings.items()},
        "ratings": {criterion: len(given) for criterion, given in ratings.items()},
    }


def _csv(rows: Rows) -> str:
    def inert(value: object) -> str:
        # Where lists are written with semicolons, a spreadsheet also opens a cell after each of those.
        return re.sub(r"""(^|;[ "]*)(?=[-=+@＝＋－＠])""", r"\1'", " ".join(str(value).split()))

    text = io.StringIO()
    writer = csv.DictWriter(text, dict.fromkeys(name for row in rows for name in row), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({name: inert(value) for name, value in row.items()} for row in rows)
    return "\ufeff" + text.getvalue()  # the mark tells Excel that this is UTF-8


def _by_item(rows: Rows, known: Mapping[str, Any], rater: str) -> dict[str, Mapping[str, Any]]:
    by_item = {}
    for row in rows:
        if (item := row[ITEM]) not in known:
            raise UsageError(f"{rater}: {item!r:.40} is not in the key; is this the key of these sheets?")
        if item in by_item:
            raise UsageError(f"{rater}: {item} is there twice; give each rater a file of their own")
        by_item[item] = row
    return by_item


def _cell(row: Mapping[str, Any], column: str) -> str:
    return str(row.get(column) or "").strip().lower()


def _rating(cell: str, place: str) -> int:
    whole, _, fraction = cell.replace(",", ".").partition(".")
    if whole not in map(str, SCALE) or fraction.strip("0"):
        raise UsageError(f"{place} must be a whole number from 1 to 5, or empty, not {cell!r:.40}")
    return int(whole)


def _is_ticked(cell: str, place: str) -> bool:
    if cell not in _TICKS:
        raise UsageError(f"{place}: {BEST} must be x or empty, not {cell!r:.40}")
    return _TICKS[cell]


def _mean(values: Iterable[float]) -> float | None:
    return statistics.fmean(listed) if (listed := list(values)) else None


def _alpha(given: Mapping[tuple[str, str], int], raters: Iterable[str], items: Iterable[str]) -> float | None:
    """Ordinal. It is undefined unless the items that two people rated got two different values."""
    table = np.array([[given.get((rater, item), np.nan) for item in items] for rater in raters])
    shared = table[:, np.isfinite(table).sum(axis=0) > 1]
    if len(np.unique(shared[np.isfinite(shared)])) < 2:
        return None
    return float(krippendorff.alpha(shared, value_domain=list(SCALE), level_of_measurement="ordinal"))
