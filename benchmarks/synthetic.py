"""Made-up records with the lengths of real ones, and a tokenizer for them, so that nothing is downloaded."""

import itertools
from collections.abc import Sequence

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from input_pipeline.rows import Record
from input_pipeline.stop_words import STOP_WORDS
from planet_jax.sentences import SPACE

SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
FUNCTION_WORDS = sorted(word for word in STOP_WORDS if len(word) > 1)  # a letter and a dot end no sentence

# As in replies from r/ChangeMyView, in BART's tokens.
TARGET_QUANTILES = {0: 20, 0.05: 61, 0.25: 116, 0.5: 162, 0.75: 187, 0.95: 205, 1: 222}
TOKENS_PER_SENTENCE = 21
STATEMENT_TOKENS, PHRASE_TOKENS = 22, 2.5
TOKENS_PER_PHRASE, MAX_PHRASES = 7.3, 30  # a longer target has more keyphrases
CONTENT_SHARE = 0.5


def content_words(vocab_size: int) -> list[str]:
    """As many as fill a vocabulary of this size."""
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
    count = vocab_size - len(SPECIAL_TOKENS) - len(FUNCTION_WORDS) - 1
    return ["".join(parts) for parts in itertools.islice(itertools.product(syllables, repeat=3), count)]


def make_tokenizer(words: Sequence[str]) -> Tokenizer:
    """One token for each word, spelt as BART spells it."""
    pieces = [*SPECIAL_TOKENS, ".", *(SPACE + word for word in (*FUNCTION_WORDS, *words))]
    tokenizer = Tokenizer(models.WordLevel({piece: index for index, piece in enumerate(pieces)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


def make_records(words: Sequence[str], count: int) -> list[Record]:
    rng = np.random.default_rng(0)

    def text(length: int) -> str:
        pools = (words if draw < CONTENT_SHARE else FUNCTION_WORDS for draw in rng.random(length))
        return " ".join(pool[int(rng.integers(len(pool)))] for pool in pools)

    def record() -> Record:
        length = int(np.interp(rng.random(), list(TARGET_QUANTILES), list(TARGET_QUANTILES.values())))
        sentences = 1 + rng.poisson(max(length / TOKENS_PER_SENTENCE - 1, 0))
        spare_words = rng.multinomial(max(length - 2 * sentences, 0), rng.dirichlet([4] * sentences))
        phrases = min(rng.poisson(length / TOKENS_PER_PHRASE), MAX_PHRASES)
        return {
            "statement": text(1 + int(rng.gamma(6, STATEMENT_TOKENS / 6))),
            "keyphrases": [text(1 + more) for more in rng.poisson(PHRASE_TOKENS - 1, phrases)],
            "target": " ".join(f"{text(1 + more)}." for more in spare_words),
        }

    return [record() for _ in range(count)]
