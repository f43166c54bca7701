"""BART's tokenizer with [SN] added, and what PLANET needs to know about each token."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from tokenizers import Tokenizer

from input_pipeline.stop_words import STOP_WORDS
from nlg_jax.backbones import BartConfig, pretrained
from planet_jax.sentences import SPACE, SentenceRule


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, config: BartConfig) -> None:
        self._tokenizer = pretrained.for_plain_text(tokenizer)
        self.bos, self.pad, self.eos = config.bos_token_id, config.pad_token_id, config.eos_token_id
        self.start, self.mask = config.decoder_start_token_id, cast(int, tokenizer.token_to_id("<mask>"))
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
