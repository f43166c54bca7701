"""The MASK negative: pretrained BART replaces a fifth of the words that a target shares with its keyphrases.

BART reads the masked text, and its decoder is fed the original. At each gap it gives its likeliest content
word that is neither the original nor a neighbour, since a doubled word would give the negative away. One
parallel pass fills every gap, and the text round the gaps cannot change.
"""

import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from input_pipeline.packing import pad_rows, round_up
from nlg_jax.backbones import Bart
from nlg_jax.backbones.layers import for_inference
from nlg_jax.backbones.packing import Packing
from nlg_jax.files import Path
from nlg_jax.hashing import content_hash, content_seed
from nlg_jax.inference import batches
from nlg_jax.spreading import in_parts, spread
from planet_jax.examples import Example, Tokens, prompt
from planet_jax.vocabulary import Vocabulary

log = logging.getLogger(__name__)

MASKED_SHARE = 0.2
PART = 1024  # what one device fills before the fills are stored
GAPS_MULTIPLE = 64

Span = tuple[int, int]


class Cloze(NamedTuple):
    text: Tokens
    gaps: list[Span]  # in order

    def filled(self, fills: Sequence[int]) -> Tokens:
        tokens = self.text.copy()
        for (start, stop), fill in reversed(list(zip(self.gaps, fills, strict=True))):
            tokens[start:stop] = [fill]
        return tokens

    def masked(self, vocabulary: Vocabulary) -> Tokens:
        return [vocabulary.bos, *self.filled([vocabulary.mask] * len(self.gaps)), vocabulary.eos]

    def barred(self) -> list[Tokens]:
        """For each gap, the token before it, its own first token and the token after it."""
        text = [self.text[0], *self.text, self.text[-1]]
        return [[text[start], text[start + 1], text[stop + 1]] for start, stop in self.gaps]


def add_mask_negatives(
    examples: Sequence[Example], vocabulary: Vocabulary, build: Callable[[], Bart], key: object, cache: Path
) -> None:
    """Sets each example's `refilled`. `key` seeds the gaps, and tells one filler from another in `cache`."""
    pairs = [(example, make_cloze(example, vocabulary, key)) for example in examples]
    pairs = [(example, cloze) for example, cloze in pairs if cloze.gaps]
    if len(pairs) < len(examples):
        log.info(
            "%d targets share no word with their keyphrases: no MASK negative", len(examples) - len(pairs)
        )
    if not pairs:
        return
    clozes = [cloze for _, cloze in pairs]
    filler = functools.cache(lambda: for_inference(build()))

    def fill(at: range) -> list[dict[str, list[int]]]:
        part = spread(
            functools.partial(fill_gaps, vocabulary=vocabulary), filler(), clozes[at.start : at.stop], PART
        )
        return [{"fills": fills} for fills in part]

    rows = in_parts(
        fill, len(clozes), PART, cache / f"mask-fills-{content_hash(key, clozes)}", "MASK negatives"
    )
    for (example, cloze), row in zip(pairs, rows, strict=True):
        example.refilled = vocabulary.sentence_rule.split(cloze.filled(row["fills"]))


def make_cloze(example: Example, vocabulary: Vocabulary, key: object) -> Cloze:
    text = list(itertools.chain.from_iterable(example.sentences))
    related = {word for phrase in example.source.phrases for word, _ in _content_words(phrase, vocabulary)}
    spans = [span for word, span in _content_words(text, vocabulary) if word in related]
    order = np.random.default_rng(content_seed(key, text)).permutation(len(spans))
    return Cloze(text, sorted(spans[index] for index in order[: max(1, round(MASKED_SHARE * len(spans)))]))


def _content_words(tokens: Tokens, vocabulary: Vocabulary) -> Iterator[tuple[str, Span]]:
    goes_on = [*(vocabulary.is_alphanumeric[tokens] & ~vocabulary.starts_word[tokens]), False]
    for start in np.flatnonzero(vocabulary.is_alphanumeric[tokens] & vocabulary.starts_word[tokens]).tolist():
        stop = goes_on.index(False, start + 1)
        if stop > start + 1 or vocabulary.is_content[tokens[start]]:
            yield "".join(vocabulary.words[token] for token in tokens[start:stop]), (start, stop)


def fill_gaps(bart: Bart, clozes: Sequence[Cloze], vocabulary: Vocabulary) -> list[list[int]]:
    """For each cloze, one token for each gap."""
    # Tokens that differ only in letter case share a number, so that "Tax" never replaces "tax".
    words = np.unique(vocabulary.words, return_inverse=True)[1]
    filled: dict[int, list[int]] = {}
    lengths = [len(cloze.text) + 2 for cloze in clozes]
    for indices, shape, capacity in batches(lengths, bart.config.max_position_embeddings):
        batch = [clozes[index] for index in indices]
        masked = pad_rows([cloze.masked(vocabulary) for cloze in batch], shape, vocabulary.pad)
        original = pad_rows([[*prompt(vocabulary), *cloze.text] for cloze in batch], shape, vocabulary.pad)
        before_gap = np.zeros(shape, bool)
        for row, cloze in enumerate(batch):
            before_gap[row, [start + 1 for start, _ in cloze.gaps]] = True
        around = [tokens for cloze in batch for tokens in cloze.barred()]
        barred = pad_rows(around, (round_up(len(around), GAPS_MULTIPLE), 3), vocabulary.pad)
        choice = _Choice(vocabulary.is_content_word, words, barred)
        fills = iter(_fill(bart, masked, original, before_gap, choice, capacity).tolist())
        filled |= {index: list(itertools.islice(fills, len(clozes[index].gaps))) for index in indices}
    return [filled[index] for index in range(len(clozes))]


class _Choice(NamedTuple):
    is_candidate: np.ndarray  # [vocabulary]
    words: np.ndarray  # [vocabulary]
    barred: np.ndarray  # [gaps, 3]


@functools.partial(jax.jit, static_argnames="capacity")
def _fill(
    bart: Bart, masked: Array, original: Array, before_gap: Array, choice: _Choice, capacity: int
) -> Array:
    source, target = bart.packing(masked, capacity), bart.packing(original, capacity)
    hidden = bart.decode(original, target, bart.remember_source(bart.encode(masked, source), source))
    logits = bart.tokens.logits(Packing.of(before_gap, len(choice.barred)).pack(target.unpack(hidden)))
    allowed = choice.is_candidate & (choice.words != choice.words[choice.barred][..., None]).all(axis=1)
    return jnp.where(allowed, logits[:, : allowed.shape[1]], -jnp.inf).argmax(axis=1)
