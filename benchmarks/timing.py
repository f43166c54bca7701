"""Times contestants in turns, so that a drift in the machine's speed falls on all of them."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import jax
from tqdm import tqdm

Choice = TypeVar("Choice")

# Does the work of the repeat with this number, waits for the device, and returns the examples or tokens done.
Contestant = Callable[[int], int]


class Result(NamedTuple):
    work: str
    unit: str
    rates: dict[str, list[float]]  # by contestant, one for each repeat
    compile_seconds: float | None = None  # JAX's
    notes: tuple[str, ...] = ()
    less_is_better: bool = False


def race(
    contestants: Mapping[str, Contestant], repeats: int, work: str, rehearse: bool = False
) -> dict[str, list[float]]:
    """The contestants must be warm. With `rehearse`, each does its turn once untimed, then timed.

    A train step that follows a pause gets its gigabytes of memory cold, which a running loop never does.
    """
    names = list(contestants)
    rates: dict[str, list[float]] = {name: [] for name in names}
    for repeat in tqdm(range(repeats), desc=work, unit="repeat"):
        first = repeat % len(names)  # nobody always follows the same neighbour
        for name in names[first:] + names[:first]:
            if rehearse:
                contestants[name](repeat)
            rates[name].append(rate(contestants[name], repeat))
    return rates


def rate(contestant: Contestant, repeat: int = 0) -> float:
    began = time.perf_counter()
    return contestant(repeat) / (time.perf_counter() - began)


def fastest(
    choices: Mapping[Choice, Contestant], warm: Contestant | None = None
) -> tuple[Choice, Contestant]:
    """Gives a peer its best setting. `warm`, by default each choice, runs beforehand."""
    for contestant in [warm] if warm else choices.values():
        contestant(0)
    return max(choices.items(), key=lambda choice: rate(choice[1]))


class CompileClock:
    """Adds up the time that JAX spends tracing, lowering and compiling."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        def note(event: str, start_time: float, end_time: float, **_: object) -> None:
            if event.startswith("/jax/core/compile/"):
                self._spans.append((start_time, end_time))

        jax.monitoring.register_event_time_span_listener(note)
        try:
            yield
        finally:
            jax.monitoring.unregister_event_time_span_listener(note)

    @property
    def seconds(self) -> float:
        total = counted_until = 0.0
        for start, end in sorted(self._spans):  # the spans of nested functions overlap
            total += max(end - max(start, counted_until), 0)
            counted_until = max(counted_until, end)
        return total
