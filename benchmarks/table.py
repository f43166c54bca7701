"""Results as Markdown."""

import statistics
from collections.abc import Iterator, Sequence

from benchmarks.timing import Result

HEADER = ["Work", "Unit", "Peer", "Its rate", "JAX", "Ratio", "JAX compiles in"]


def markdown(results: Sequence[Result], facts: Sequence[str]) -> str:
    rows = [HEADER, ["---"] * 3 + ["---:"] * 4, *(row for result in results for row in _rows(result))]
    notes = [
        "Rates are medians of interleaved repeats. JAX computes in the peer's precision. A ratio is JAX's "
        "rate over the peer's in the same repeat: median (lowest–highest).",
        *facts,
        *(note for result in results for note in result.notes),
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *(f"- {note}" for note in notes)])


def _rows(result: Result) -> Iterator[list[str]]:
    """A contestant's name is its library, its precision, and any more words."""
    work, compiling = [result.work, result.unit], f"{result.compile_seconds:.0f} s"
    for peer, theirs in result.rates.items():
        library, precision, *_ = peer.split()
        if library != "JAX":
            ours = result.rates[f"JAX {precision}"]
            ratios = [own / other for own, other in zip(ours, theirs, strict=True)]
            spread = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
            yield [*work, peer, _median_rate(theirs), _median_rate(ours), spread, compiling]
            work, compiling = ["", ""], ""


def _median_rate(rates: Sequence[float]) -> str:
    median = statistics.median(rates)
    return f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
