"""Conversations as lists of turns: Switchboard in two forms, and DailyDialog."""

import itertools
import re
from collections.abc import Iterable, Iterator

from input_pipeline.errors import DataError
from input_pipeline.readers.cells import tidy
from input_pipeline.readers.files import File, filled_lines
from input_pipeline.readers.spelling import capitalise_i, detokenise
from input_pipeline.readers.tables import Table
from input_pipeline.rows import Row, Tally, expect
from input_pipeline.text import paragraphs

SWITCHBOARD_LINE = re.compile(r"\s*([AB])\s*\|([^|]*)\|[^|]*\|?\s*$")
END_OF_TURN = "__eou__"

_BACKCHANNEL = re.compile(r"(?:(?:uh-huh|um-hum|huh|hm+|yeah|yes|right|okay|oh|sure)\b\W*)++", re.IGNORECASE)
_HESITATION = re.compile(r",? ?(?<![\w-])(?:uh|um)(?![\w-]),?", re.IGNORECASE)
_ASIDE = re.compile(r"(?:^|,) ?(?:you know|i mean|well)(?:,|(?=\.|$))", re.IGNORECASE)
_UNMARKED_ASIDE = re.compile(r"(?<!\bdo )(?<!\bif )(?<!\bdid )(?<!'t )\byou know\b|(?<!\bwhat )\bi mean\b")
_BROKEN_WORD = re.compile(r"(?<![\w'-])[\w']+-(?![\w-]),?|\*.*")  # "wa-", and a transcriber's note
_REPEAT = re.compile(r"(?<![\w'-])((?:[\w']++ ){0,3}[\w']++)(?:,? \1(?![\w'-]))+", re.IGNORECASE)
_RUN_TOGETHER = re.compile(r"(?<=[a-z\d]{2}[.?!])(?=[A-Z])")  # "too far.Can you"


def read_switchboard(file: File, tally: Tally) -> Iterator[Row]:
    """One call a file, as `speaker|text|act` lines."""
    utterances = []
    for number, line in filled_lines(file):
        if match := SWITCHBOARD_LINE.match(line):
            utterances.append((match[1], match[2]))
        elif any(map(str.isalnum, line)):
            raise DataError(f"{file.line(number)}: expected speaker|text|act, as on other lines of the file")
    yield Row({"turns": _turns(utterances, tally)}, file.name)


def read_cvae_switchboard(table: Table, tally: Tally) -> Iterator[Row]:
    """One call a line, as the code of Zhao et al. 2017 stores it: lower-cased and unpunctuated."""
    for place, call in table:
        utterances = []
        for utterance in expect(call, "utts", list, place):
            match utterance:
                case [str(speaker), str(text), *_]:
                    utterances.append((speaker, capitalise_i(_UNMARKED_ASIDE.sub("", text))))
                case _:
                    raise DataError(f"{place}: expected [speaker, text, …], but found {utterance!r:.60}")
        yield Row({"turns": _turns(utterances, tally)}, place)


def read_dailydialog(file: File, tally: Tally) -> Iterator[Row]:
    for number, line in filled_lines(file):
        spelled = (detokenise(tidy(turn).replace(" - ", "-")) for turn in line.split(END_OF_TURN))
        turns = [_RUN_TOGETHER.sub(" ", turn) for turn in spelled]
        yield Row({"turns": [turn for turn in turns if paragraphs(turn)]}, file.line(number))


def _turns(utterances: Iterable[tuple[str, str]], tally: Tally) -> list[str]:
    """Joins a speaker's utterances, one a line. A listener's "uh-huh" does not end the speaker's turn."""
    spoken: list[tuple[str, str]] = []
    for speaker, utterance in utterances:
        text = _fluent(utterance)
        is_answer = bool(spoken) and spoken[-1][1].endswith("?")
        if any(map(str.isalnum, text)) and (is_answer or not _BACKCHANNEL.fullmatch(text)):
            spoken.append((speaker, text))
        else:
            tally.dropped["utterances that are only a backchannel or a hesitation"] += 1
    by_speaker = itertools.groupby(spoken, key=lambda utterance: utterance[0])
    return ["\n".join(text for _, text in turn) for _, turn in by_speaker]


def _fluent(utterance: str) -> str:
    """Without hesitations, asides, broken words and stutters."""
    text = tidy(utterance)
    for disfluency in (_BROKEN_WORD, _HESITATION, _ASIDE):
        text = " ".join(disfluency.sub(" ", text).split())
    text = _REPEAT.sub(r"\1", text)
    return re.sub(r"[ ,]+(?=[.,?!])", "", text).lstrip(", ")
