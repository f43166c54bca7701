"""Letter case and punctuation: one form for every clause, and one rule that joins two into a sentence."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from input_pipeline.stop_words import STOP_WORDS

_WORD = re.compile(r"[^\W\d_]+")
_OPENING = re.compile(r"[^\W\d_]+(?:[-/.&]\w+)*")
_CLOSED = re.compile(r"""(?:[.!?…。！？]["'”’)\]]*|[:;]-?[()])$""")
_CLOSING = re.compile(r"""[ .!?…。！？,;:]+$|[.!?…,]+(?=["'”’)\]]+$)""")
_ABBREVIATION = re.compile(r"\b(?:(?:[^\W\d_]\.){2,}|(?:etc|Inc|Ltd|Co|Jr|Sr|Dr|St)\.)$")


class Spelling(NamedTuple):
    common_words: frozenset[str]  # those that are in lower case inside a sentence, unlike names

    @classmethod
    def learn(cls, clauses: Iterable[str]) -> Self:
        inside = Counter(word for clause in clauses for word in _WORD.findall(clause)[1:])
        common = {word for word, count in inside.items() if word.islower() and count >= inside[word.title()]}
        names = {word for word in STOP_WORDS if inside[word.title()] > inside[word]}
        return cls(frozenset(common | STOP_WORDS) - names - {"i"})

    def clause(self, text: str) -> str:
        """Cased as inside a sentence, and closed by punctuation. Models read and write this form."""
        text = " ".join(text.split())
        first = _OPENING.match(text)
        if (
            first
            and first[0][1:] == first[0][1:].lower()
            and _WORD.findall(first[0])[0].lower() in self.common_words
        ):
            text = text[0].lower() + text[1:]
        text = re.sub(r"^i(?=[ '’]|$)", "I", text)
        return text if not text or _CLOSED.search(text) else text.rstrip(" ,;:") + "."

    def sentence(self, head: str, marker: str, tail: str) -> str:
        text = self.joined(head, marker, tail)
        first = _WORD.match(text)
        return text[0].upper() + text[1:] if first and first[0].islower() else text

    def joined(self, head: str, marker: str, tail: str) -> str:
        head, tail = " ".join(head.split()), self.clause(tail)
        if head.endswith("?") and tail:
            tail = _open(tail) + "?"
        head = re.sub(rf"(?<=\S)[ ,]+{re.escape(marker)}$", "", _open(head), flags=re.IGNORECASE)
        return " ".join(filter(None, (head, marker, tail)))


def _open(clause: str) -> str:
    return clause if _ABBREVIATION.search(clause) else _CLOSING.sub("", clause)
