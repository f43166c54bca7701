"""Cuts a sentence into the stretches that the report marks, so that marks may overlap."""

import dataclasses
import itertools
from collections.abc import Iterable

from nlg_jax.evaluation.phrases import find_phrase


@dataclasses.dataclass(frozen=True)
class Stretch:
    text: str
    keyphrases: tuple[str, ...]  # all that cover it
    planned: bool


def split_into_stretches(text: str, keyphrases: Iterable[str], plan: Iterable[str]) -> list[Stretch]:
    """The stretches' texts, joined, are `text`."""
    covered = {phrase: _positions(phrase, text) for phrase in keyphrases}
    planned = {position for word in plan for position in _positions(word, text)}

    def marks_at(position: int) -> tuple[tuple[str, ...], bool]:
        return tuple(phrase for phrase in covered if position in covered[phrase]), position in planned

    return [
        Stretch("".join(text[position] for position in positions), *marks)
        for marks, positions in itertools.groupby(range(len(text)), marks_at)
    ]


def _positions(phrase: str, text: str) -> set[int]:
    return {position for start, end in find_phrase(phrase, text) for position in range(start, end)}
