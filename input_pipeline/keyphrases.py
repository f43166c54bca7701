"""Noun and verb phrases that hold a topic-signature word (Lin and Hovy, 2000; PLANET section 4.1)."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from input_pipeline.parsing import parse
from input_pipeline.stop_words import STOP_WORDS

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span

SIGNATURE_THRESHOLD = 3.84  # chi-squared with one degree of freedom at p = 0.05
MAX_PHRASES, MAX_PHRASE_WORDS = 30, 7

_LETTERS = re.compile(r"[^\W\d_]{2,}")
_CLEAN_PHRASE = re.compile(r"[$£€]?\w(?:[\w %&/'’$£€-]|[.,](?=\w))*(?<![ &/-])")


class TopicSignatures:
    def __init__(self, training_texts: Iterable[str]) -> None:
        self._counts = Counter(word for text in training_texts for word in _words(text))
        self._total = self._counts.total()

    def of(self, text: str, is_in_training: bool) -> dict[str, float]:
        """The words that are far more frequent in `text` than in the rest of the training split."""
        own = Counter(_words(text))
        length = own.total()
        rest_length = self._total - length * is_in_training
        signature = {}
        for word, count in own.items():
            elsewhere = self._counts[word] - count * is_in_training
            if word not in STOP_WORDS and count * rest_length > elsewhere * length:
                signature[word] = log_likelihood_ratio(count, length, elsewhere, rest_length)
        return {word: ratio for word, ratio in signature.items() if ratio > SIGNATURE_THRESHOLD}


def log_likelihood_ratio(count: int, length: int, other_count: int, other_length: int) -> float:
    """-2 log λ, for the hypothesis that a word has one rate in both texts."""

    def log_likelihood(hits: int, trials: int) -> float:
        return sum(part * math.log(part / trials) for part in (hits, trials - hits) if part)

    apart = log_likelihood(count, length) + log_likelihood(other_count, other_length)
    return 2 * (apart - log_likelihood(count + other_count, length + other_length))


def choose_keyphrases(candidates: Iterable[str], signature: dict[str, float]) -> list[str]:
    """The most topical candidates, sorted by alphabet: in the text's order they would give its plan away."""
    weights = {
        phrase: max((signature.get(word, 0) for word in _words(phrase)), default=0) for phrase in candidates
    }
    topical = sorted((phrase for phrase in weights if weights[phrase]), key=lambda phrase: -weights[phrase])
    return sorted(topical[:MAX_PHRASES])


def candidate_phrases(texts: list[str]) -> list[list[str]]:
    return parse(texts, _phrases)


def _phrases(doc: "Doc") -> list[str]:
    phrases = (span.text.lower() for span in _spans(doc))
    return [phrase for phrase in phrases if _CLEAN_PHRASE.fullmatch(phrase)]


def _spans(doc: "Doc") -> Iterator["Span"]:
    """A verb with its particle and object, every other noun phrase, and predicative adjectives."""
    chunks = {chunk.start: chunk for chunk in doc.noun_chunks if chunk.root.pos_ != "PRON"}
    end = 0
    for token in doc:
        if token.i < end:
            continue
        if token.i in chunks:
            span = chunks[token.i]
        elif token.pos_ == "VERB":
            after = (
                token.i + 1 + any(child.dep_ == "prt" and child.i == token.i + 1 for child in token.rights)
            )
            chunk = chunks.get(after)
            span = doc[token.i : after]
            if chunk and chunk.root.dep_ == "dobj" and _fits(doc[token.i : chunk.end]):
                span = doc[token.i : chunk.end]
            if len(span) == 1:
                continue
        elif token.dep_ == "acomp":
            span = doc[token.i : token.i + 1]
        else:
            continue
        end = span.end
        if _fits(span) and _is_whole_words(span):
            yield span


def _fits(span: "Span") -> bool:
    return len(span.text.split()) <= MAX_PHRASE_WORDS


def _is_whole_words(span: "Span") -> bool:
    """spaCy cuts "well-known" and "cannot" into tokens, and a phrase must not end between them."""
    text, start, end = span.doc.text, span.start_char, span.end_char
    return not re.search(r"\w[-'’]?$", text[max(start - 2, 0) : start]) and not re.match(
        r"-?\w", text[end : end + 2]
    )


def _words(text: str) -> list[str]:
    return _LETTERS.findall(text.lower())
