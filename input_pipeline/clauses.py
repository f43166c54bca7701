"""Finds, in a dependency parse, the two clauses that a discourse marker joins (TransSent section 5)."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

SUBORDINATORS = ("because", "if", "when", "although", "while", "before", "after")
OPENERS = ("and", "but", "so", "then", "because")
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass", "expl")


class Link(NamedTuple):
    head: "Span | None"  # None where the head is the sentence before
    marker: str
    tail: "Span"


def links(doc: "Doc", markers: Sequence[str]) -> Iterator[Link]:
    for token in doc:
        if token.lower_ in markers and (link := _opening(token) or _subordinate(token) or _coordinate(token)):
            yield link


def _opening(marker: "Token") -> Link | None:
    sentence = marker.sent
    is_first = not any(token.is_alpha for token in marker.doc[: marker.i])
    if is_first and marker.lower_ in OPENERS and marker.head == sentence.root and _is_verb(sentence.root):
        return Link(None, marker.lower_, marker.doc[marker.i + 1 : sentence.end])
    return None


def _subordinate(marker: "Token") -> Link | None:
    verb = marker.head
    if marker.dep_ not in ("mark", "advmod") or verb.dep_ != "advcl" or marker.lower_ == "then":
        return None
    if not _is_verb(verb) or not _is_verb(verb.head):
        return None
    return _link(verb.head, marker, verb)


def _coordinate(marker: "Token") -> Link | None:
    first = marker.head
    second = next((verb for verb in first.rights if verb.dep_ == "conj" and verb.i > marker.i), None)
    if marker.dep_ != "cc" or second is None or not _is_verb(first) or not _is_verb(second):
        return None
    while first.dep_ == "conj" and _is_verb(first.head):
        first = first.head
    return _link(first, marker, second)


def _link(main: "Token", marker: "Token", verb: "Token") -> Link:
    doc = marker.doc
    start, end = min(marker.i, verb.left_edge.i), verb.right_edge.i + 1
    head = doc[main.left_edge.i : start] if main.i < start else doc[end : main.right_edge.i + 1]
    while len(head) and (head[0].is_punct or head[0].dep_ in ("cc", "mark")):
        head = head[1:]
    return Link(head, marker.lower_, doc[marker.i + 1 : end])


def _is_verb(token: "Token") -> bool:
    return token.pos_ in ("VERB", "AUX")
