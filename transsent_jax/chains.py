"""Sentences of several clauses (section 8): each tail is the next head, and a marker may be chosen."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from nlg_jax.errors import UsageError
from nlg_jax.hashing import content_seed
from transsent_jax.backbone import Backbone
from transsent_jax.marker_judge import MarkerJudge, make_pairs, marker_shares

AUTO, ANY_MARKER = "auto", -1
MAX_MARKERS = 16


@dataclasses.dataclass(frozen=True)
class Sentence:
    head: str
    marker: str  # the first
    tail: str  # all that follows it
    sentence: str
    truncated: bool  # whether decode.max_tokens cut a clause short
    markers: tuple[str, ...]
    clauses: tuple[str, ...]  # one after each marker


@dataclasses.dataclass(frozen=True)
class Job:
    head: str | None  # None if it is to be written
    context: Sequence[str]
    marker: int  # or ANY_MARKER
    number: int  # tells apart sentences that have no input of their own
    is_one_of_several: bool = False  # tries of a marker, which must all write the same head

    def seed(self, seed: int) -> int:
        marker = ANY_MARKER if self.is_one_of_several else self.marker
        return content_seed(seed, self.context, marker, self.number)


Markers = str | Sequence[str]  # one, a list, or several parted by commas; each may be "auto"
Written = tuple[str, str, bool]  # a head, a tail, and whether the tail was cut short


class Link(NamedTuple):
    head: str
    marker: str
    tail: str
    truncated: bool


def marker_ids(given: Any, backbone: Backbone) -> list[int]:
    names = given.split(",") if isinstance(given, str) and given not in backbone.markers else given
    names = names if isinstance(names, list | tuple) and names else [names]
    if len(names) > MAX_MARKERS:
        raise UsageError(f"a sentence may have {MAX_MARKERS} markers, not {len(names):,}")
    return [ANY_MARKER if str(name).strip().lower() == AUTO else backbone.marker_id(name) for name in names]


class Chains(NamedTuple):
    write: Callable[[Sequence[Job]], list[Written]]
    encoder: Callable[[], MarkerJudge]
    backbone: Backbone
    positions: int

    def sentences(self, jobs: Sequence[Job], further: Sequence[Sequence[int]]) -> list[Sentence]:
        """`further` has each sentence's markers after its first."""
        chains = [[link] for link in self._links(jobs, [""] * len(jobs))]
        for depth in range(max(map(len, further))):
            going = [
                (chain, each[depth]) for chain, each in zip(chains, further, strict=True) if depth < len(each)
            ]
            jobs = [Job(chain[-1].tail, (), marker, 0) for chain, marker in going]
            for (chain, _), link in zip(
                going, self._links(jobs, [chain[-1].marker for chain, _ in going]), strict=True
            ):
                chain.append(link)
        return list(map(self._joined, chains))

    def _links(self, jobs: Sequence[Job], before: Sequence[str]) -> Iterator[Link]:
        """Where any marker will do, each is tried. The encoder's mean guess over all the tries wins."""
        markers = self.backbone.markers
        choices = [range(len(markers)) if job.marker == ANY_MARKER else [job.marker] for job in jobs]
        tries = [
            dataclasses.replace(job, marker=at, is_one_of_several=len(each) > 1)
            for job, each in zip(jobs, choices, strict=True)
            for at in each
        ]
        links = (
            Link(head, markers[job.marker], tail, cut)
            for job, (head, tail, cut) in zip(tries, self.write(tries), strict=True)
        )
        options = [list(itertools.islice(links, len(each))) for each in choices]
        doubtful = [link._asdict() for each in options if len(each) > 1 for link in each]
        pairs = make_pairs(doubtful, self.backbone, self.positions)
        shares = iter(marker_shares(self.encoder(), pairs, self.positions) if pairs else ())
        for each, last in zip(options, before, strict=True):
            fit = sum(itertools.islice(shares, len(each))) if len(each) > 1 else 1
            yield each[np.argmax(fit * np.array([link.marker != last for link in each]))]

    def _joined(self, chain: Sequence[Link]) -> Sentence:
        spelling, (head, marker, tail, _) = self.backbone.spelling, chain[0]
        for link in chain[1:]:
            tail = spelling.joined(tail, link.marker, link.tail)
        _, markers, clauses, cuts = zip(*chain, strict=True)
        return Sentence(
            head, marker, tail, spelling.sentence(head, marker, tail), any(cuts), markers, clauses
        )
