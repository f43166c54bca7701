"""The decoder's vocabulary: the subwords seen in training, each with its own letter case and spacing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

from tokenizers import Tokenizer

START, END, UNKNOWN = range(3)
SPECIAL_TOKENS = 3

Tokens = list[int]


class Vocabulary:
    """BERT's tokenizer says where subwords end. They keep their spelling, so decoding only joins them."""

    def __init__(self, tokenizer: Tokenizer, pieces: Sequence[str] = ()) -> None:
        self._tokenizer, self.pieces = tokenizer, list(pieces)
        self._ids = {piece: index for index, piece in enumerate(pieces, SPECIAL_TOKENS)}
        self._folded = {piece.strip().lower(): index for piece, index in reversed(self._ids.items())}
        self.size = SPECIAL_TOKENS + len(pieces)

    def extended(self, clauses: Sequence[str]) -> Self:
        """Known subwords keep their ids, so that earlier weights still fit."""
        counts = Counter(piece for pieces in self._split(clauses) for piece in pieces)
        # Ties go by spelling: in the order of the text, rare names could be read off an export's list.
        new = sorted(counts.keys() - self._ids.keys(), key=lambda piece: (-counts[piece], piece))
        return type(self)(self._tokenizer, self.pieces + new)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        return [[self._ids.get(piece, UNKNOWN) for piece in pieces] for pieces in self._split(texts)]

    def gist(self, texts: Sequence[str]) -> list[Tokens]:
        """For reading only: each known subword, whatever its case and spacing."""
        return [
            [self._folded[folded] for piece in pieces if (folded := piece.strip().lower()) in self._folded]
            for pieces in self._split(texts)
        ]

    def labels(self, clauses: Sequence[str], positions: int) -> list[Tokens]:
        """What the decoder should write. A clause that is cut gets no end token."""
        return [[*tokens, END][: positions + 1] for tokens in self.encode(clauses)]

    def decode(self, tokens: Iterable[int]) -> str:
        return "".join(
            self.pieces[token - SPECIAL_TOKENS] for token in tokens if token >= SPECIAL_TOKENS
        ).strip()

    def _split(self, texts: Sequence[str]) -> Iterable[list[str]]:
        for text in texts:
            split = self._tokenizer.encode(text, add_special_tokens=False)
            ends = sorted(
                {  # a word that BERT cannot split goes letter by letter
                    end
                    for token, (first, last) in zip(split.tokens, split.offsets, strict=True)
                    for end in (range(first + 1, last + 1) if token == "[UNK]" else [last])
                }
            )
            yield [
                f" {text}"[start + bool(start) : end + 1]
                for start, end in zip([0, *ends], ends, strict=False)
            ]
