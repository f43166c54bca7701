"""Results as Markdown."""

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.timing import Result

HEADER = ["Work", "Unit", "Peer", "Peer's", "JAX", "Ratio", "JAX compiles in"]


def markdown(results: Sequence[Result], facts: Sequence[str]) -> str:
    rows = [HEADER, ["---"] * 3 + ["---:"] * 4, *(row for result in results for row in _rows(result))]
    notes = [
        "Figures are medians of interleaved repeats. JAX computes in the peer's precision. A ratio compares "
        "the two in the same repeat, and is above 1 where JAX does better: median (lowest–highest).",
        *facts,
        *(note for result in results for note in result.notes),
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *(f"- {note}" for note in notes)])


def _rows(result: Result) -> Iterator[list[str]]:
    """A contestant's name is its library, then maybe its precision and more words."""
    work, compiling = (
        [result.work, result.unit],
        "" if result.compile_seconds is None else f"{result.compile_seconds:.0f} s",
    )
    for peer, theirs in result.rates.items():
        library, *precision = peer.split()[:2]
        if library != "JAX" and (ours := result.rates.get(" ".join(["JAX", *precision]))):
            ratios = [
                (own / other) ** (-1 if result.less_is_better else 1)
                for own, other in zip(ours, theirs, strict=True)
            ]
            spread = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
            yield [*work, peer, _median_rate(theirs), _median_rate(ours), spread, compiling]
            work, compiling = ["", ""], ""


def _median_rate(rates: Sequence[float]) -> str:
    median = statistics.median(rates)
    return f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
