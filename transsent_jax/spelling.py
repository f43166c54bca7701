"""Letter case and punctuation: one form for every clause, and one rule that joins two into a sentence."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, Self

from input_pipeline.stop_words import STOP_WORDS

_WORD = re.compile(r"[^\W\d_]+")
_CLOSED = re.compile(r"""[.!?…]["'”’)\]]*$""")
_CLOSING = re.compile(r"""[ .!?…,;:]+(?=["'”’)\]]*$)""")
_ABBREVIATION = re.compile(r"\b(?:(?:[^\W\d_]\.){2,}|etc\.)$")


class Spelling(NamedTuple):
    common_words: frozenset[str]  # those that are in lower case inside a sentence, unlike names

    @classmethod
    def learn(cls, clauses: Iterable[str]) -> Self:
        inside = Counter(word for clause in clauses for word in _WORD.findall(clause)[1:])
        common = {word for word, count in inside.items() if word.islower() and count >= inside[word.title()]}
        return cls(frozenset(common | STOP_WORDS) - {"i"})

    def clause(self, text: str) -> str:
        """Cased as inside a sentence, and closed by punctuation. Models read and write this form."""
        text = " ".join(text.split())
        first = _WORD.match(text)
        if first and first[0].istitle() and first[0].lower() in self.common_words:
            text = text[0].lower() + text[1:]
        elif first and first[0] == "i":
            text = "I" + text[1:]
        return text if not text or _CLOSED.search(text) else text.rstrip(" ,;:") + "."

    def sentence(self, head: str, marker: str, tail: str) -> str:
        head, tail = " ".join(head.split()), self.clause(tail)
        if head.endswith("?") and tail:
            tail = _open(tail) + "?"
        text = " ".join(filter(None, (_open(head), marker, tail)))
        first = _WORD.match(text)
        return text[0].upper() + text[1:] if first and first[0].islower() else text


def _open(clause: str) -> str:
    return clause if _ABBREVIATION.search(clause) else _CLOSING.sub("", clause)
