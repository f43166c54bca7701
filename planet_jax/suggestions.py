"""Keyphrases for a bare statement, from the training records that are most like it (Appendix C)."""

import functools
import logging
import re
import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from input_pipeline.stop_words import STOP_WORDS
from nlg_jax import files, hosts
from nlg_jax.stages import Stages, finished_key, stage_folder
from planet_jax.config import SUGGESTIONS
from planet_jax.similarity import Index
from planet_jax.texts import Records

log = logging.getLogger(__name__)

RECORDS = "records.jsonl"
NEIGHBOURS = 30  # chosen on validation


def keep(train: Records, stages: Stages) -> None:
    rows = ({field: row[field] for field in ("statement", "keyphrases")} for row in train)
    stages.do(
        SUGGESTIONS,
        None,
        lambda folder: hosts.on_leader(lambda: files.write_json_lines(folder / RECORDS, rows)),
    )


class Suggester:
    """Each neighbour votes for its phrases with its similarity. Nothing is read until it is asked."""

    def __init__(self, run: files.Path) -> None:
        self._path = stage_folder(run, SUGGESTIONS) / RECORDS
        self.is_available = finished_key(run, SUGGESTIONS) is not None

    def __call__(self, statements: Sequence[str]) -> list[list[str]] | None:
        if not self.is_available:
            log.warning("This model holds no training text to take keyphrases from, so it writes without any")
            return None
        known, index, count = self._memory
        found = [_elect(known, each)[:count] for each in index.similarities(statements)]
        if none := found.count([]):
            log.warning("%d statement(s) are like no training record, so they get no keyphrases", none)
        return found

    @functools.cached_property
    def _memory(self) -> tuple[Records, Index, int]:
        known = files.read_json_lines(self._path)
        index = Index(" ".join([row["statement"], *row["keyphrases"]]) for row in known)
        return known, index, statistics.median_high(len(row["keyphrases"]) for row in known)


def _elect(known: Records, similarities: np.ndarray) -> list[str]:
    """Best first. Each must bring a content word that the better ones lack."""
    votes: defaultdict[str, float] = defaultdict(float)
    for at in np.argsort(-similarities, kind="stable")[:NEIGHBOURS]:
        for phrase in known[at]["keyphrases"] if similarities[at] > 0 else ():
            votes[phrase] += similarities[at]
    elected, seen = [], set(STOP_WORDS)
    for phrase in sorted(votes, key=lambda phrase: -votes[phrase]):
        if new := set(re.findall(r"\w+", phrase.casefold())) - seen:
            elected.append(phrase)
            seen |= new
    return elected
