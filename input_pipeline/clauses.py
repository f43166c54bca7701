"""Finds, in a dependency parse, the two clauses that a discourse marker joins (TransSent section 5)."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

OPENERS = ("and", "but", "so", "then", "because")  # may refer back to the sentence before
_COORDINATORS = ("and", "but", "so", "then")  # never stand before their head
_SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass", "expl")
_OBJECT_PRONOUNS = ("me", "him", "her", "us", "them")
_UNFINISHED_TAGS = ("PRP$", "CC", "WDT")
_UNFINISHED_WORDS = ("a", "an", "the", "so", "to", "of", "where", "say", "said", "saying")
# With these words next to it, a marker means something else.
_WORDS_BEFORE = {"if": ("as", "even"), "then": ("and", "but", "since", "until", "by", "back"), "so": ("and",)}
_WORDS_AFTER = {"so": ("that", "as", "to", "far", "long", "much", "many")}


class Link(NamedTuple):
    head: "Span | None"  # None where the head is the sentence before
    marker: str
    tail: "Span"


def links(doc: "Doc", markers: Sequence[str]) -> Iterator[Link]:
    for marker in doc[:-1]:
        if marker.lower_ in markers and not _is_idiom(marker):
            find = _coordinate if marker.lower_ in _COORDINATORS else _subordinate
            if link := _opening(marker) or find(marker):
                yield link


def _is_idiom(marker: "Token") -> bool:
    before, after = marker.doc[max(marker.i - 1, 0)].lower_, marker.nbor().lower_
    return before in _WORDS_BEFORE.get(marker.lower_, ()) or after in _WORDS_AFTER.get(marker.lower_, ())


def _opening(marker: "Token") -> Link | None:
    """A. But B."""
    verb, tail = marker.head, marker.doc[marker.i + 1 :]
    is_first = not any(token.is_alpha for token in marker.doc[: marker.i])
    if (
        is_first
        and marker.lower_ in OPENERS
        and verb.dep_ == "ROOT"
        and _is_verb(verb)
        and _is_finished(tail)
    ):
        return Link(None, marker.lower_, tail)
    return None


def _subordinate(marker: "Token") -> Link | None:
    """A because B. Because B, A."""
    doc, verb = marker.doc, marker.head
    if marker.dep_ not in ("mark", "advmod") or verb.dep_ != "advcl" or not _stands_alone(verb):
        return None
    main, tail = _finite(verb.head), doc[marker.i + 1 : verb.right_edge.i + 1]
    if main.i < marker.i:
        return _link(doc[main.left_edge.i : verb.left_edge.i], main, marker, tail)
    return _link(doc[tail.end : main.right_edge.i + 1], main, marker, tail)


def _coordinate(marker: "Token") -> Link | None:
    """A and B, where B is a whole clause, or a verb that shares A's subject."""
    if second := _clause_after(marker):
        first = _clause_before(marker)
    else:
        first, second = _finite(marker.head), _verb_after(marker)
    if first is None or second is None or first.i > marker.i:
        return None
    return _link(
        marker.doc[first.left_edge.i : marker.i], first, marker, marker.doc[marker.i + 1 : _end(second)]
    )


def _clause_after(marker: "Token") -> "Token | None":
    """Goes by position, because the parser often hangs an "and" between clauses on the noun before it."""
    word = marker.nbor()
    for verb in (word, *word.ancestors):
        if verb.i < marker.i:
            break
        subjects = [child for child in verb.children if child.dep_ in _SUBJECTS]
        if _is_verb(verb) and subjects and verb.dep_ in ("ROOT", "conj", "ccomp"):
            return verb if subjects[0].left_edge.i > marker.i else None
    return None


def _verb_after(marker: "Token") -> "Token | None":
    verb = next((token for token in marker.head.rights if token.i > marker.i and token.dep_ == "conj"), None)
    if marker.dep_ != "cc" or verb is None or not _is_verb(verb) or not _is_verb(marker.head):
        return None
    leads_clause = all(
        token.pos_ in ("AUX", "ADV") or token.dep_ == "neg" for token in marker.doc[marker.i + 1 : verb.i]
    )
    return verb if leads_clause and not _has_subject(verb) else None


def _clause_before(marker: "Token") -> "Token | None":
    if marker.dep_ == "cc" and marker.head.i < marker.i:
        word = marker.head
    else:
        word = next((token for token in reversed(marker.doc[: marker.i]) if token.is_alpha), marker)
    verbs = (verb for verb in (word, *word.ancestors) if _stands_alone(verb) and verb.dep_ != "advcl")
    verb = next(verbs, None)
    while verb is not None and verb.dep_ == "conj" and _is_verb(verb.head):
        verb = verb.head
    return verb


def _finite(verb: "Token") -> "Token":
    """From "leave" in "she made him leave", or in "she wanted to leave", up to the verb with the subject."""
    while verb.dep_ in ("xcomp", "ccomp", "conj", "acomp") and not _has_subject(verb):
        verb = verb.head
    return verb


def _end(verb: "Token") -> int:
    """In "A and B and C" the parser hangs C on B, but B ends before it unless C shares B's subject."""
    for child in verb.rights:
        if child.dep_ == "conj" and (_has_subject(child) or not _has_subject(verb)):
            joints = [token.i for token in verb.rights if token.dep_ == "cc" and token.i < child.i]
            return min([*joints, child.left_edge.i])
    return verb.right_edge.i + 1


def _link(head: "Span", main: "Token", marker: "Token", tail: "Span") -> Link | None:
    """None where the clauses would not read as sentences, which is mostly where the parse is wrong."""
    while len(head) and (head[0].is_punct or _is_lead_in(head[0], main)):
        head = head[1:]
    if len(tail) and tail[0].lower_ == "that" and tail[0].dep_ == "mark":
        tail = tail[1:]
    is_pair = _is_whole(head, main) and _stands_alone(main) and _is_finished(head) and _is_finished(tail)
    return Link(head, marker.lower_, tail) if is_pair and "not only" not in head.text else None


def _is_whole(clause: "Span", verb: "Token") -> bool:
    """Not so in "He, when he saw us, ran", in "The reason is because", or in "said Joe"."""
    subjects = [child for child in verb.children if child.dep_ in _SUBJECTS]
    if not all(clause.start <= word.i < clause.end for word in (verb, *subjects)):
        return False
    if verb.pos_ == "AUX":
        return any(token.is_alpha for token in verb.doc[verb.i + 1 : clause.end])
    return not subjects or subjects[0].i < verb.i


def _is_lead_in(token: "Token", verb: "Token") -> bool:
    """A word that ties the verb's clause to something that is not in the pair."""
    subordinates = (
        token.head == verb and verb.dep_ != "ROOT" and (token.dep_ == "mark" or token.lower_ == "when")
    )
    return subordinates or token.dep_ == "cc" or token.lower_ in ("then", "so")


def _is_finished(clause: "Span") -> bool:
    words = [token for token in clause if not token.is_punct]
    return (
        bool(words) and words[-1].tag_ not in _UNFINISHED_TAGS and words[-1].lower_ not in _UNFINISHED_WORDS
    )


def _stands_alone(verb: "Token") -> bool:
    """It is finite and has a subject, or it is a whole sentence such as an imperative."""
    is_participle = verb.tag_ == "VBG" and not any(child.dep_.startswith("aux") for child in verb.children)
    if not _is_verb(verb) or is_participle or verb.dep_ in ("relcl", "acl"):
        return False
    return _has_subject(verb) or verb.dep_ == "ROOT"


def _has_subject(verb: "Token") -> bool:
    return any(child.dep_ in _SUBJECTS and child.lower_ not in _OBJECT_PRONOUNS for child in verb.children)


def _is_verb(token: "Token") -> bool:
    return token.pos_ in ("VERB", "AUX")
