"""What a run knows before it trains: its BERT's shape and tokenizer, its markers, subwords and spelling."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

from jax.typing import DTypeLike
from tokenizers import Tokenizer

from input_pipeline.stop_words import STOP_WORDS
from nlg_jax import files
from nlg_jax.backbones import Bert, BertConfig, bert_choice, pretrained
from nlg_jax.errors import UsageError
from nlg_jax.files import Path
from nlg_jax.run_folder import BACKBONE
from transsent_jax.spelling import Spelling
from transsent_jax.vocabulary import Tokens, Vocabulary

Records = Sequence[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Backbone:
    name: str
    config: BertConfig
    tokenizer: Tokenizer
    markers: tuple[str, ...]
    vocabulary: Vocabulary
    spelling: Spelling

    @classmethod
    def fetch(cls, name: str, markers: Sequence[str], records: Records) -> Self:
        config, tokenizer = bert_choice.fetch(name, clauses_of(records))
        return cls.blank(name, config, tokenizer, markers)

    @classmethod
    def blank(cls, name: str, config: BertConfig, tokenizer: Tokenizer, markers: Sequence[str]) -> Self:
        """One that has seen no words yet."""
        pretrained.for_plain_text(tokenizer)
        return cls(name, config, tokenizer, tuple(markers), Vocabulary(tokenizer), Spelling(frozenset()))

    @classmethod
    def stored(cls, run: Path, name: str) -> Self:
        config, tokenizer = pretrained.read_stored(run, BertConfig)
        words = files.read_json(run / BACKBONE / "words.json")
        vocabulary, spelling = Vocabulary(tokenizer, words["subwords"]), Spelling(frozenset(words["common"]))
        return cls(name, config, tokenizer, tuple(words["markers"]), vocabulary, spelling)

    def store(self, run: Path) -> None:
        pretrained.store(run, self.config, self.tokenizer)
        words = {"subwords": self.vocabulary.pieces, "common": sorted(self.spelling.common_words)}
        files.write_json(run / BACKBONE / "words.json", {"markers": self.markers, **words})

    def with_words_of(self, records: Records) -> Self:
        clauses = clauses_of(records)
        spelling = Spelling(self.spelling.common_words | Spelling.learn(clauses).common_words)
        vocabulary = self.vocabulary.extended([spelling.clause(clause) for clause in clauses])
        return dataclasses.replace(self, vocabulary=vocabulary, spelling=spelling)

    def without_rare_words(self) -> Self:
        """A word that BERT lacks may be private, such as the name in an address."""
        known = {word for word in self.spelling.common_words if self.tokenizer.token_to_id(word) is not None}
        return dataclasses.replace(
            self, spelling=Spelling(frozenset(known | (self.spelling.common_words & STOP_WORDS)))
        )

    def build(self, dtype: DTypeLike, seed: int) -> Bert:
        return bert_choice.build(self.name, self.config, dtype, seed)

    @functools.cached_property
    def edges(self) -> Tokens:
        """The ids of [CLS] and [SEP]."""
        return self.tokenizer.encode("").ids

    def bert_tokens(self, clauses: Sequence[str]) -> list[Tokens]:
        texts = [self.spelling.clause(clause) for clause in clauses]
        return [text.ids for text in self.tokenizer.encode_batch(texts, add_special_tokens=False)]

    def labels(self, clauses: Sequence[str], positions: int) -> list[Tokens]:
        return self.vocabulary.labels([self.spelling.clause(clause) for clause in clauses], positions)

    def marker_id(self, marker: object) -> int:
        folded = marker.strip().lower() if isinstance(marker, str) else marker
        if folded not in self.markers:
            raise UsageError(
                f"the marker {marker!r:.40} is unknown; this run knows {', '.join(self.markers)}"
            )
        return self.markers.index(folded)


def clauses_of(records: Records) -> list[str]:
    """Each record's head, then its tail."""
    return [record[part] for record in records for part in ("head", "tail")]
