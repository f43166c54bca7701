"""Sentences and words of clean text."""

import hashlib
import re

import sentencex

_MISSED_END = re.compile(
    r"( (?:me|no|ok|may|miss|ill|art)\.) (?=[A-Z])"
)  # sentencex takes them for abbreviations
_NOISE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\xad\u200b\ufeff]"
)  # colour codes, invisible signs


def paragraphs(text: str) -> list[str]:
    """The text's filled lines, with single spaces and no control characters."""
    return [" ".join(words) for line in _NOISE.sub("", text).splitlines() if (words := line.split())]


def sentences(text: str) -> list[str]:
    """A line break always ends a sentence."""
    lines = paragraphs(_MISSED_END.sub("\\1\n", text))
    pieces = (piece.strip() for line in lines for piece in sentencex.segment("en", line))
    return [piece for piece in pieces if piece]


def count_words(text: str) -> int:
    """Counts what stands between spaces, except for bare punctuation."""
    return sum(any(map(str.isalnum, piece)) for piece in text.split())


def text_key(*texts: str) -> int:
    """Equal for texts that differ only in case, spacing and punctuation, and otherwise as good as random."""
    folded = "\n".join(re.sub(r"[\W_]+", "", text.casefold()) for text in texts)
    return int.from_bytes(hashlib.blake2b(folded.encode(), digest_size=8).digest()) >> 1  # fits SQLite
