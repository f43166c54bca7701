"""Writes a comparison as JSON, HTML, Markdown and LaTeX, with its figures."""

import base64
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from nlg_jax import files
from nlg_jax.evaluation.comparison import Comparison, Grid
from nlg_jax.evaluation.loss_curves import STYLE, TRAINING_COLOUR
from nlg_jax.evaluation.report import SAMPLES_SHOWN, render
from nlg_jax.evaluation.scoring import Table

Rows = Sequence[Mapping[str, Any]]

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "–": "--"}
)


def write(folder: files.Path, title: str, comparison: Comparison, predictions: Mapping[str, Rows]) -> None:
    estimates = {
        name: {key: estimate._asdict() for key, estimate in each.items()}
        for name, each in comparison.estimates.items()
    }
    files.write_json(folder / "comparison.json", comparison.scores)
    files.write_json(folder / "significance.json", estimates)

    stems, embedded = {}, {}
    for table in comparison.present(comparison.style.figures):
        stems[table.title] = stem = f"figures/{table.keys[0]}"
        images = _draw(comparison, table)
        for suffix, content in images.items():
            files.write_bytes(folder / f"{stem}.{suffix}", content)
        embedded[table.title] = "data:image/svg+xml;base64," + base64.b64encode(images["svg"]).decode()

    grids, notes = comparison.grids(), comparison.notes()
    files.write_text(folder / "comparison.md", "\n".join(_markdown(grids, stems, notes)))
    files.write_text(folder / "comparison.tex", "\n".join(_latex(grids, stems, notes)))
    samples = list(_side_by_side(comparison, predictions))
    page = render("comparison.html", title=title, notes=notes, grids=grids, figures=embedded, samples=samples)
    files.write_text(folder / "comparison.html", page)


def _side_by_side(comparison: Comparison, predictions: Mapping[str, Rows]) -> Iterator[tuple[dict, dict]]:
    for rows in zip(*(each[:SAMPLES_SHOWN] for each in predictions.values()), strict=True):
        shown = list(map(comparison.style.shown, rows))
        texts = {name: each.pop("text") for name, each in zip(predictions, shown, strict=True)}
        yield shown[0], texts


def _draw(comparison: Comparison, table: Table) -> dict[str, bytes]:
    """One panel of bars for each score, with its intervals."""
    with matplotlib.rc_context(STYLE):
        size = 1.4 + 2.4 * len(table.keys), 0.8 + 0.25 * len(table.systems)
        figure = Figure(figsize=size, layout="constrained")
        panels = figure.subplots(1, len(table.keys), sharey=True, squeeze=False)[0]
        for axes, key in zip(panels, table.keys, strict=True):
            values = [comparison.scores[name].get(key, 0) for name in table.systems]
            axes.barh(table.systems, values, color=TRAINING_COLOUR)
            for place, name in enumerate(table.systems):
                if estimate := comparison.estimates[name].get(key):
                    axes.hlines(place, *estimate.interval, color="black")
            axes.set_xlabel(comparison.label(key))
        panels[0].invert_yaxis()
        images = {suffix: io.BytesIO() for suffix in ("svg", "pdf")}
        for suffix, image in images.items():
            figure.savefig(image, format=suffix)
    return {suffix: image.getvalue() for suffix, image in images.items()}


def _lines(grid: Grid) -> list[list[str]]:
    rows = ([name, *(" ".join(cell).strip() for cell in cells)] for name, cells in grid.rows.items())
    return [["System", *grid.columns], *rows]


def _markdown(grids: Sequence[Grid], figures: Mapping[str, str], notes: Sequence[str]) -> Iterator[str]:
    def plain(text: str) -> str:
        return re.sub(r"([\\*_|<`])", r"\\\1", text)

    for grid in grids:
        header, *rows = (f"| {' | '.join(map(plain, line))} |" for line in _lines(grid))
        yield from (
            f"## {plain(grid.title)}",
            "",
            header,
            "|---" + "|--:" * len(grid.columns) + "|",
            *rows,
            "",
        )
    for caption, stem in figures.items():
        yield f"## {plain(caption)}\n\n![]({stem}.svg)\n"
    yield from (*(f"- {plain(note)}" for note in notes), "")


def _latex(grids: Sequence[Grid], figures: Mapping[str, str], notes: Sequence[str]) -> Iterator[str]:
    def floating(kind: str, caption: str, body: Iterable[str]) -> str:
        caption = rf"\caption{{{caption.translate(_LATEX)}}}"
        return "\n".join(
            [rf"\begin{{{kind}}}", r"\centering\scriptsize", *body, caption, rf"\end{{{kind}}}", ""]
        )

    yield from ("% Needs the packages booktabs and graphicx.", *(f"% {note}" for note in notes), "")
    for grid in grids:
        header, *rows = (" & ".join(x.translate(_LATEX) for x in line) + r" \\" for line in _lines(grid))
        opening = rf"\begin{{tabular}}{{l{'r' * len(grid.columns)}}}"
        body = [opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}"]
        yield floating("table*", grid.title, body)
    for caption, stem in figures.items():
        yield floating("figure", caption, [rf"\includegraphics[width=\linewidth]{{{stem}.pdf}}"])
