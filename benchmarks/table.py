"""Results as Markdown."""

import statistics
from collections.abc import Sequence

from benchmarks.timing import JAX, Result


def markdown(results: Sequence[Result], facts: Sequence[str]) -> str:
    peers = list(dict.fromkeys(name for result in results for name in result.rates if name != JAX))
    header = ["Work", "Unit", JAX, *(cell for peer in peers for cell in (peer, "Ratio")), "JAX compiles in"]
    rows = [header, ["---"] * 2 + ["---:"] * (len(header) - 2), *(_row(result, peers) for result in results)]
    notes = [
        f"Rates are medians of {len(results[0].rates[JAX])} interleaved repeats. A ratio is JAX's rate over "
        "that of the peer on its left, in the same repeat: median (lowest–highest).",
        *facts,
        *(note for result in results for note in result.notes),
    ]
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", *(f"- {note}" for note in notes)])


def _row(result: Result, peers: Sequence[str]) -> list[str]:
    cells = [result.work, result.unit, _median_rate(result.rates[JAX])]
    for peer in peers:
        if peer in result.rates:
            ratios = [
                ours / theirs for ours, theirs in zip(result.rates[JAX], result.rates[peer], strict=True)
            ]
            spread = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
            cells += [_median_rate(result.rates[peer]), spread]
        else:
            cells += ["", ""]
    return [*cells, f"{result.compile_seconds:.0f} s"]


def _median_rate(rates: Sequence[float]) -> str:
    median = statistics.median(rates)
    return f"{median:,.0f}" if median >= 100 else f"{median:.3g}"
