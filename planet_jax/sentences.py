"""Where sentences end: one small automaton over tokens, which splits training texts and steers decoding.

A sentence ends before a space that follows ".", "!" or "?" and any closing quotes or brackets. It does not
end after an abbreviation, an initial, a list number or an ellipsis, nor between a closing quote and a
lower-case word. "3.5" holds no space, so it is never split.
"""

import enum
import re
from collections.abc import Sequence

import numpy as np

SPACE = "Ġ"  # how byte-level BPE spells a space


class State(enum.IntEnum):
    START = 0  # no token yet
    WORD = 1
    OPEN = 2  # a word may begin without a space: after "(" or "U."
    ABBREVIATION = 3  # a dot now is not a full stop
    END = 4
    QUOTED_END = 5
    ELLIPSIS = 6


_ABBREVIATIONS = (
    "mr|mrs|ms|dr|prof|st|jr|sr|gen|gov|sen|rep|rev|lt|col|sgt|capt|mt|ph|vs|cf|al|etc|approx|inc|ltd|corp|"
    "ie|eg|dept|fig|vol|pg|pp|jan|feb|aug|sept|oct|nov|dec"
)
# The first pattern that matches a whole token names its kind. Curly quotes come as the bytes âĢ + Ŀ, Ļ, ľ, ĺ.
_KIND = re.compile(
    r"(?P<dot>\.)"
    r"|(?P<ellipsis>.*(\.\.|âĢ¦)[\"')\]]*)"
    r"|(?P<end>[^A-Za-z0-9]*[.!?])"
    r"|(?P<quoted_end>[^A-Za-z0-9]*[.!?][\"')\]*]+)"
    r"|(?P<enclosure>([\"'()\[\]*]|âĢ|[ĿĻľĺ]|Â[«»])+)"
    rf"|(?P<abbreviation>(?i:{_ABBREVIATIONS})|[A-HJ-Za-z])"
    r"|(?P<number>[0-9]{1,2})"
    r"|(?P<word>.*)"
)


def _next_state(state: State, kind: str, spaced: bool) -> State:
    after_stop = state in (State.END, State.QUOTED_END)
    match kind:
        case "dot" if state == State.ABBREVIATION and not spaced:
            return State.OPEN
        case "dot" if state in (State.END, State.ELLIPSIS):
            return State.ELLIPSIS
        case "dot" | "end":
            return State.END
        case "ellipsis":
            return State.ELLIPSIS
        case "quoted_end":
            return State.WORD if state == State.ABBREVIATION else State.QUOTED_END
        case "enclosure" if spaced or state == State.OPEN:
            return State.OPEN
        case "enclosure" if after_stop:
            return State.QUOTED_END
        case "abbreviation" if spaced or state == State.OPEN:
            return State.ABBREVIATION
        case "number" if state == State.START:
            return State.ABBREVIATION
    return State.WORD


def _breaks_before(state: State, kind: str, spaced: bool, lower_case: bool) -> bool:
    ended = state == State.END or (state == State.QUOTED_END and not lower_case)
    return ended and spaced and kind not in ("dot", "end")


class SentenceRule:
    """Two tables of [state, token]: the state after the token, and whether a sentence starts with it."""

    def __init__(self, pieces: Sequence[str]) -> None:
        classes: dict[tuple[str, bool, bool], int] = {}
        class_of_token = [classes.setdefault(_classify(piece), len(classes)) for piece in pieces]
        next_state = [[_next_state(state, *each[:2]) for each in classes] for state in State]
        breaks = [[_breaks_before(state, *each) for each in classes] for state in State]
        self.next_state = np.array(next_state, np.int8)[:, class_of_token]
        self.breaks = np.array(breaks)[:, class_of_token]

    def split(self, tokens: Sequence[int]) -> list[list[int]]:
        sentences: list[list[int]] = []
        state = State.START
        for token in tokens:
            if not sentences or self.breaks[state, token]:
                sentences.append([])
                state = State.START
            sentences[-1].append(token)
            state = self.next_state[state, token]
        return sentences


def _classify(piece: str) -> tuple[str, bool, bool]:
    text = piece.removeprefix(SPACE)
    match = _KIND.fullmatch(text)
    assert match and match.lastgroup  # the last pattern matches anything
    return match.lastgroup, text != piece, "a" <= text[:1] <= "z"
