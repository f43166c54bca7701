"""From running text to (head, marker, tail), each clause written as a sentence of its own, as in Yelp-dm."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from input_pipeline.clauses import OPENERS, links
from input_pipeline.parsing import parse
from input_pipeline.settings import Settings
from input_pipeline.text import count_words, sentences

if TYPE_CHECKING:
    from spacy.tokens import Doc

MAX_SENTENCE_CHARACTERS = 1000

_SPEECH_EDGE = re.compile(r'(?<=[,.!?;:—])["”](?!\w)|(?<=[,.!?;:—] )["“]')
_NO_QUOTES = str.maketrans("", "", '"“”')
_OPENER = re.compile(rf"\W*(?:(?:{'|'.join(OPENERS)})\b[ ,]*)+", re.IGNORECASE)
_EDGE_SIGNS = " ,;:-–—…."


class Pair(NamedTuple):
    head: str
    marker: str
    tail: str


class Dropped(NamedTuple):
    reason: str


def find_pairs(passages: list[str], settings: Settings) -> list[list[Pair | Dropped]]:
    """A passage is a paragraph or a turn. Only sentences with a marker and room for a pair are parsed."""
    marker = re.compile(rf"\b(?:{'|'.join(settings.markers)})\b", re.IGNORECASE)
    found: list[list[Pair | Dropped]] = [[] for _ in passages]
    candidates = []
    for results, passage in zip(found, passages, strict=True):
        for before, sentence in _sentences_in_turn(passage):
            if not marker.search(sentence):
                continue
            if len(sentence) > MAX_SENTENCE_CHARACTERS:
                results.append(Dropped(f"sentences of more than {MAX_SENTENCE_CHARACTERS:,} characters"))
            elif count_words(sentence) <= settings.min_words * (1 if _OPENER.match(sentence) else 2):
                results.append(Dropped("sentences with a marker but too few words for a pair"))
            else:
                candidates.append((results, before, sentence))
    parsed = parse([sentence for _, _, sentence in candidates], lambda doc: _clause_texts(doc, settings))
    for (results, before, _), clauses in zip(candidates, parsed, strict=True):
        pairs = [
            _pair(before if head is None else head, word, tail, settings) for head, word, tail in clauses
        ]
        results += pairs or [Dropped("sentences whose marker joins no two clauses")]
    return found


def _sentences_in_turn(passage: str) -> Iterator[tuple[str, str]]:
    """Each sentence with the one before it, less that one's own opener. Speech and narration stay apart."""
    for stretch in _SPEECH_EDGE.split(passage):
        before = ""
        for sentence in sentences(stretch.translate(_NO_QUOTES).replace("; ", "\n")):
            yield before, sentence
            opener = _OPENER.match(sentence)
            before = sentence[opener.end() :] if opener else sentence


def _clause_texts(doc: "Doc", settings: Settings) -> list[tuple[str | None, str, str]]:
    found = links(doc, settings.markers)
    return [(None if head is None else head.text, marker, tail.text) for head, marker, tail in found]


def _pair(head: str, marker: str, tail: str, settings: Settings) -> Pair | Dropped:
    if not all(settings.min_words <= count_words(clause) <= settings.max_words for clause in (head, tail)):
        return Dropped(f"pairs with a clause outside {settings.min_words} to {settings.max_words} words")
    head, tail = _as_sentence(head), _as_sentence(tail)
    if any("<unk>" in clause or clause.count("(") != clause.count(")") for clause in (head, tail)):
        return Dropped("pairs with <unk> or half a bracket")
    return Pair(head, marker, tail)


def _as_sentence(clause: str) -> str:
    """The same form wherever the clause stood, or its case and last sign would give the marker away."""
    text = clause.strip(_EDGE_SIGNS + ")" * ("(" not in clause) + "(" * (")" not in clause))
    text += ")" * (text.count("(") == text.count(")") + 1)  # the parser hangs it on the main verb
    words = text.rstrip(" !?")
    return words[0].upper() + words[1:] + (text[len(words) :].strip()[:1] or ".")
