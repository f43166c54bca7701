"""Scores pair extraction from a UD treebank's raw text against pairs read off its gold trees.

python -m scripts.score_pair_extraction en_ewt-ud-dev.conllu
"""

import argparse
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from input_pipeline.discourse_pairs import Pair, find_pairs
from input_pipeline.readers.files import File
from input_pipeline.readers.prose import read_conllu
from input_pipeline.rows import Tally
from input_pipeline.settings import DISCOURSE_PAIRS, Settings
from input_pipeline.text import count_words

SETTINGS = Settings(DISCOURSE_PAIRS)


class Word(NamedTuple):
    text: str  # with the space after it
    tag: str
    parent: int  # -1 for the root
    label: str


def gold_pairs(treebank: str) -> Iterator[Pair]:
    before = ""
    for block in treebank.strip().split("\n\n"):
        rows = [line.split("\t") for line in block.splitlines() if re.match(r"\d+\t", line)]
        glued = {int(first) for first in re.findall(r"^(\d+)-\d+\t", block, re.MULTILINE)}  # "do" + "n't"
        words = [
            Word(
                row[1] + " " * ("SpaceAfter=No" not in row[9] and int(row[0]) not in glued),
                row[3],
                int(row[6]) - 1,
                row[7],
            )
            for row in rows
        ]
        for pair in _pairs_in_tree(words, "" if re.search("# new(doc|par)", block) else before):
            if all(
                SETTINGS.min_words <= count_words(text) <= SETTINGS.max_words
                for text in (pair.head, pair.tail)
            ):
                yield pair
        before = "".join(word.text for word in words)


def _pairs_in_tree(words: list[Word], before: str) -> Iterator[Pair]:
    """The tail is the marker's clause. The head is its governing clause, on that one's side of the tail."""

    def labels_under(top: int) -> set[str]:
        return {word.label.partition(":")[0] for word in words if word.parent == top}

    def clause(top: int) -> list[int]:
        """Without asides, and sentences that a comma or a dash splices on."""
        children = (i for i, word in enumerate(words) if word.parent == top and word.label != "parataxis")
        return sorted([top, *(i for child in children for i in clause(child))])

    def is_verbal(top: int) -> bool:
        return words[top].tag in ("VERB", "AUX") or "cop" in labels_under(top)

    def has_subject(top: int) -> bool:
        return bool(labels_under(top) & {"nsubj", "csubj", "expl"})

    def text(indices: Iterable[int]) -> str:
        kept = itertools.dropwhile(lambda i: words[i].label in ("cc", "mark", "punct"), indices)
        return "".join(words[i].text for i in kept)

    for at, word in enumerate(words):
        marker, verb = word.text.strip().lower(), word.parent
        if (
            marker not in SETTINGS.markers
            or word.label not in ("cc", "mark", "advmod")
            or not is_verbal(verb)
        ):
            continue
        own, main = clause(verb), words[verb].parent
        tail = "".join(words[i].text for i in own if i > at)
        if main < 0 and at == 0 and marker in ("and", "but", "because"):
            yield Pair(before, marker, tail)
        elif words[verb].label == ("conj" if word.label == "cc" else "advcl") and is_verbal(main):
            while words[main].label in ("xcomp", "conj") and not has_subject(main):
                main = words[main].parent
            stands_alone = has_subject(main) or words[main].label in ("root", "parataxis")
            if stands_alone and "relcl" not in words[main].label:
                yield Pair(
                    text(i for i in clause(main) if (i < own[0] if main < verb else i > own[-1])),
                    marker,
                    tail,
                )


def overlap(first: str, second: str) -> float:
    """The F1 of two clauses' sets of words."""
    ours, theirs = (set(re.findall(r"\w+", text.lower())) for text in (first, second))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs))


def matches(found: Pair, gold: Pair, least: float) -> bool:
    return (
        found.marker == gold.marker
        and min(overlap(found.head, gold.head), overlap(found.tail, gold.tail)) >= least
    )


def extracted_pairs(path: Path) -> list[Pair]:
    passages = [row.fields["text"] for row in read_conllu(File(path, str(path)), Tally())]
    return [pair for results in find_pairs(passages, SETTINGS) for pair in results if isinstance(pair, Pair)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    path = parser.parse_args().treebank
    gold, found = list(gold_pairs(path.read_text(encoding="utf-8"))), extracted_pairs(path)
    print(f"{len(gold)} gold pairs, {len(found)} extracted")
    for name, least in (
        ("the same words", 1.0),
        ("a word F1 of 0.8 or more", 0.8),
        ("a word F1 of 0.5 or more", 0.5),
    ):
        precision = sum(any(matches(pair, other, least) for other in gold) for pair in found) / len(found)
        recall = sum(any(matches(other, pair, least) for other in found) for pair in gold) / len(gold)
        print(f"Both clauses have {name}: precision {precision:.1%}, recall {recall:.1%}")


if __name__ == "__main__":
    main()
