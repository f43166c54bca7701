"""The BART that PLANET starts from: its shape, its tokenizer and where its weights are."""

import dataclasses
from collections.abc import Iterable
from typing import Self

from flax import nnx
from jax.typing import DTypeLike
from tokenizers import ByteLevelBPETokenizer, Tokenizer

from nlg_jax.backbones import Bart, BartConfig, pretrained
from nlg_jax.files import Path
from nlg_jax.settings import TINY
from planet_jax.vocabulary import Vocabulary

TINY_CONFIG = BartConfig(
    vocab_size=1000,
    d_model=64,
    encoder_layers=1,
    decoder_layers=1,
    encoder_attention_heads=8,
    decoder_attention_heads=8,
    encoder_ffn_dim=128,
    decoder_ffn_dim=128,
)


class Backbone:
    def __init__(self, name: str, config: BartConfig, tokenizer: Tokenizer) -> None:
        self.name, self._config, self.tokenizer = name, config, tokenizer
        self.vocabulary = Vocabulary(tokenizer, config)
        self.config = dataclasses.replace(config, vocab_size=self.vocabulary.size)

    @classmethod
    def fetch(cls, name: str, texts: Iterable[str]) -> Self:
        """`texts` are read only by the tiny model, which learns its vocabulary from them."""
        if name != TINY:
            folder = pretrained.locate(name)
            return cls(name, BartConfig.from_pretrained(folder), pretrained.read_tokenizer(folder))
        learner = ByteLevelBPETokenizer(add_prefix_space=True)
        special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        learner.train_from_iterator(
            texts, TINY_CONFIG.vocab_size, show_progress=False, special_tokens=special
        )
        return cls(name, TINY_CONFIG, Tokenizer.from_str(learner.to_str()))

    @classmethod
    def stored(cls, run: Path, name: str) -> Self:
        return cls(name, *pretrained.read_stored(run, BartConfig))

    def store(self, run: Path) -> None:
        pretrained.store(run, self._config, self.tokenizer)

    def build(self, dtype: DTypeLike, seed: int) -> Bart:
        if self.name == TINY:
            return nnx.jit(lambda rngs: Bart(self.config, dtype=dtype, rngs=rngs))(nnx.Rngs(seed))
        return Bart.from_pretrained(self.name, vocab_size=self.config.vocab_size, dtype=dtype)
