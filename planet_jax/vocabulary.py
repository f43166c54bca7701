"""BART's tokenizer with [SN] added, and what PLANET needs to know about each token."""

import functools
from collections.abc import Sequence
from typing import cast

import numpy as np
from tokenizers import Tokenizer, pre_tokenizers

from input_pipeline.stop_words import STOP_WORDS
from nlg_jax.backbones import BartConfig, pretrained
from planet_jax.sentences import SPACE, SentenceRule

_AS_BYTES = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, config: BartConfig) -> None:
        self._tokenizer = pretrained.for_plain_text(tokenizer)
        self.bos, self.pad, self.eos = config.bos_token_id, config.pad_token_id, config.eos_token_id
        self.start, self.mask = config.decoder_start_token_id, cast(int, tokenizer.token_to_id("<mask>"))
        self.full_stop = cast(int, tokenizer.token_to_id("."))
        # [SN] has an id but no spelling, so no text can be mistaken for it.
        self.sn = max(tokenizer.get_vocab_size(), config.vocab_size)
        self.size = self.sn + 1

        special = {index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        pieces = [(index not in special and tokenizer.id_to_token(index)) or "" for index in range(self.size)]
        texts = [tokenizer.decoder.decode([piece]) for piece in pieces]
        self.sentence_rule = SentenceRule(pieces)
        self.words = [text.strip().casefold() for text in texts]
        self.starts_word = np.array([piece.startswith(SPACE) for piece in pieces])
        self.is_alphanumeric = np.array([word.isalnum() for word in self.words])
        self.is_content = self.is_alphanumeric & np.array([word not in STOP_WORDS for word in self.words])
        self.is_content_word = self.is_content & self.starts_word
        # `encode` leaves single spaces only, so no other white space is ever a target.
        self.is_text = np.array([text == " " or text.split() == [text.removeprefix(" ")] for text in texts])

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Every text gets a space in front, so that its tokens do not depend on where it stands."""
        spaced = ["".join(f" {word}" for word in text.split()) for text in texts]
        return [each.ids for each in self._tokenizer.encode_batch_fast(spaced, add_special_tokens=False)]

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self._tokenizer.decode(tokens).split())

    def spellings(self, phrase: str) -> list[list[tuple[int, ...]]]:
        """For each word or mark of the phrase, its tokens in each letter case that a text may give it."""
        text = "".join(f" {word}" for word in phrase.split())
        spans = (span for _, span in self._tokenizer.pre_tokenizer.pre_tokenize_str(text))
        return [self._cases(text[start:stop]) for start, stop in spans]

    def _cases(self, word: str) -> list[tuple[int, ...]]:
        def tokens(text: str) -> tuple[int, ...]:
            return tuple(
                token.id for token in self._tokenizer.model.tokenize(_AS_BYTES.pre_tokenize_str(text)[0][0])
            )

        bare, cases = word.lstrip(), [tokens(word)]
        if word.islower() and bare[0].isalpha():  # capitals that were typed stay
            cases.append(tokens(word.replace(bare, bare.capitalize())))
            if len(upper := tokens(word.upper())) <= min(map(len, cases)):  # a sign that it is an acronym
                cases.append(upper)
            cases += self._whole_words.get((word != bare, bare), [])  # such as iPhone
        return list(dict.fromkeys(cases))

    @functools.cached_property
    def _whole_words(self) -> dict[tuple[bool, str], list[tuple[int, ...]]]:
        found: dict[tuple[bool, str], list[tuple[int, ...]]] = {}
        for token, key in enumerate(zip(self.starts_word.tolist(), self.words, strict=True)):
            found.setdefault(key, []).append((token,))
        return found
