"""The argument corpora of MOCHA and of Hua et al. 2019. PAIR and Yelp-dm are plain tables."""

import re
from collections.abc import Iterator
from typing import Any

from input_pipeline.errors import DataError
from input_pipeline.readers.cells import split_phrases, tidy
from input_pipeline.readers.spelling import detokenise
from input_pipeline.readers.tables import Table
from input_pipeline.rows import Row, Tally, expect

_SENTINEL = re.compile(r"<extra_id_\d+>")


def read_mocha(table: Table, tally: Tally) -> Iterator[Row]:
    for place, row in table:
        if tidy(expect(row, "task", str, place)).lower() != "generation":
            tally.dropped["MOCHA rows for its other tasks"] += 1
            continue
        sections = _SENTINEL.split(expect(row, "input", str, place))
        statement = tidy(_section("Title:", sections, place))
        fields = {
            "id": expect(row, "id", (str, int), place),
            "statement": statement,
            "keyphrases": split_phrases(_section("Keyphrase:", sections, place), ";"),
            "target": tidy(expect(row, "output", str, place)),
        }
        yield Row(fields, place, group=statement)


def _section(label: str, sections: list[str], place: str) -> str:
    for section in sections:
        if label in section:
            return section.partition(label)[2]
    raise DataError(f"{place}: MOCHA's 'input' has no '{label}'")


def read_hua_2019(table: Table, tally: Tally) -> Iterator[Row]:
    for place, row in table:
        statement = _joined(expect(row, "op", (str, list), place), place)
        sentences = expect(row, "target_counterarg", list, place)
        target = " ".join(_joined(expect(part, "tokens", (str, list), place), place) for part in sentences)
        selected = [
            phrase for part in sentences for phrase in expect(part, "selected_keyphrases", list, place)
        ]
        keyphrases = sorted({_joined(phrase, place) for phrase in selected} - {""})  # text order is the plan
        yield Row(
            {"statement": statement, "keyphrases": keyphrases, "target": target}, place, group=statement
        )


def _joined(tokens: Any, place: str) -> str:
    tokens = tokens if isinstance(tokens, list) else [tokens]
    if not all(isinstance(token, str) for token in tokens):
        raise DataError(f"{place}: expected a list of tokens, but found {tokens!r:.60}")
    return tidy(detokenise(" ".join(tokens)))
