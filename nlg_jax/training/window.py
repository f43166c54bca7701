"""The steps since the last line of the log."""

import logging
import math
import statistics
import time
from collections.abc import Mapping

import jax

from nlg_jax.errors import UsageError

log = logging.getLogger(__name__)

MAX_SKIPPED_IN_A_ROW = 10


def not_finite(step: int) -> UsageError:
    return UsageError(
        f"the loss or its gradient is not finite at step {step}; "
        "try a lower learning rate in another --workdir"
    )


class Window:
    def __init__(self) -> None:
        self._waiting: list[tuple[int, Mapping[str, jax.Array]]] = []
        self._rows: list[dict[str, float]] = []
        self._skipped = self.skipped_in_a_row = 0
        self.restart_clock()

    def add(self, step: int, metrics: Mapping[str, jax.Array]) -> None:
        """Reads the metrics a step late, so that the device never waits for the host."""
        self._read()
        self._waiting.append((step, metrics))

    def close(self, batch_size: int) -> tuple[dict[str, float], float]:
        """The means of the steps that were taken, and the seconds that all steps took."""
        self._read()
        rows, seconds = self._rows, time.perf_counter() - self._began
        means = {name: statistics.fmean(row[name] for row in rows) for name in (rows[0] if rows else ())}
        means["examples_per_second"] = (len(rows) + self._skipped) * batch_size / seconds
        if self._skipped:
            means["skipped_steps"] = self._skipped
        self._rows, self._skipped = [], 0
        return means, seconds

    def restart_clock(self) -> None:
        self._began = time.perf_counter()

    def _read(self) -> None:
        for step, metrics in jax.device_get(self._waiting):
            if math.isfinite(metrics["loss"] + metrics["gradient_norm"]):
                self._rows.append({name: float(value) for name, value in metrics.items()})
                self.skipped_in_a_row = 0
                continue
            log.warning("Step %d is skipped: its loss or gradient is not finite", step)
            self._skipped += 1
            self.skipped_in_a_row += 1
            if self.skipped_in_a_row >= MAX_SKIPPED_IN_A_ROW:
                raise not_finite(step)
        self._waiting = []
