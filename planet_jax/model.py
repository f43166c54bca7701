"""PLANET's layers on top of BART (section 3). Hidden states are packed: [tokens, width]."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike
from ml_collections import ConfigDict

from nlg_jax.backbones import Bart
from nlg_jax.backbones.attention import Attention, Memory
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import Linear, TokenTable, gelu
from nlg_jax.backbones.packing import Packing
from planet_jax.config import negative_kinds

# At this scale BART's own guesses nudge the first plans without drowning the word frequencies.
PLAN_EMBEDDING_SCALE = 0.5


class Encoded(NamedTuple):
    source: list[Memory]  # one for each decoder layer
    bank: Memory | None  # the keyphrase bank
    bag: Array | None = None  # the logits of a plan that is made for the whole text at once


class ContentSelection(nnx.Module):
    def __init__(self, width: int, heads: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.attention = Attention(width, heads, dtype=dtype, rngs=rngs)
        self.w_h = Linear(width, width, dtype=dtype, rngs=rngs)
        self.w_c = Linear(width, width, use_bias=False, dtype=dtype, rngs=rngs)
        # Zero, so that training starts from BART itself.
        self.w_s = Linear(
            width, width, use_bias=False, kernel_init=nnx.initializers.zeros, dtype=dtype, rngs=rngs
        )

    def __call__(self, hidden: Array, packing: Packing, bank: Memory) -> Array:
        context = self.attention(hidden, packing, bank)  # Eq 2
        selected = self.w_s(jnp.tanh(self.w_h(hidden) + self.w_c(context)))  # Eq 3
        cells_per_example = packing.mask.size // len(bank.mask)
        has_phrases = bank.mask.any(axis=1).repeat(cells_per_example).reshape(packing.mask.shape)
        return hidden + jnp.where(packing.pack(has_phrases)[:, None], selected, 0)


class Planner(nnx.Module):
    """Eq 5: a sentence's bag of words from its [SN] state."""

    def __init__(self, vocab_size: int, width: int, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        self.expand = Linear(width, width, dtype=dtype, rngs=rngs)
        self.contract = Linear(width, width, kernel_init=nnx.initializers.zeros, dtype=dtype, rngs=rngs)
        self.words = TokenTable(vocab_size, width, dtype=dtype, rngs=rngs)

    def start_from(self, tokens: TokenTable, counts: ArrayLike) -> None:
        """Takes the output matrix from BART's embedding, and the bias from each token's count in bags."""
        self.words.embedding[...] = tokens.embedding[...] * PLAN_EMBEDDING_SCALE
        smoothed = jnp.asarray(counts) + 0.1
        self.words.bias[...] = (
            self.words.bias[...].at[: smoothed.size].set(jnp.log(smoothed / smoothed.sum()))
        )

    def __call__(self, latent: Array) -> Array:
        return self.words.logits(latent + self.contract(gelu(self.expand(latent))))


class CoherenceScorer(nnx.Module):
    """Eq 8-9: one score between 0 and 1 for each text."""

    def __init__(self, width: int, *, rngs: nnx.Rngs) -> None:
        self.w_cl = Linear(width, width, rngs=rngs)
        self.output = Linear(width, 1, rngs=rngs)

    def __call__(self, selected: Array, packing: Packing) -> Array:
        real = packing.mask[..., None]
        total = jnp.sum(packing.unpack(selected), axis=1, where=real, dtype=jnp.float32)
        pooled = self.w_cl(total / jnp.maximum(real.sum(axis=1), 1))  # a mean commutes with a linear layer
        return nnx.sigmoid(self.output(jnp.tanh(pooled)))[:, 0]


class Planet(nnx.Module):
    """[SN] is the last token of BART's vocabulary. Without its three parts, this is FULLSEQ2SEQ."""

    def __init__(self, bart: Bart, config: ConfigDict, rngs: nnx.Rngs) -> None:
        size, width, heads = bart.config.vocab_size, bart.config.d_model, bart.config.decoder_attention_heads
        self.bart, self.sn, dtype = bart, size - 1, bart.dtype
        self.selection = (
            ContentSelection(width, heads, dtype=dtype, rngs=rngs) if config.model.selection else None
        )
        self.planner = Planner(size, width, dtype=dtype, rngs=rngs) if config.loss.bow_weight else None
        self.scorer = CoherenceScorer(width, rngs=rngs) if negative_kinds(config.loss) else None

    def encode(
        self, source: Array, capacity: int | None, phrases: int, dropout: Dropout = NO_DROPOUT
    ) -> Encoded:
        """`phrases` is the most that any row of `source` has."""
        packing = self.bart.packing(source, capacity)
        encoded = self.bart.encode(source, packing, dropout)
        memories = self.bart.remember_source(encoded, packing)
        if self.selection is None:
            return Encoded(memories, None)
        # Section 3.3: each keyphrase is represented by the segmenter before it.
        is_segmenter = (source == self.bart.config.bos_token_id) & (jnp.arange(source.shape[1]) > 0)
        places = jnp.argsort(~is_segmenter, axis=1)[:, :phrases]
        rows = jnp.arange(len(source))[:, None]
        bank = Packing(is_segmenter[rows, places])
        states = bank.pack(packing.unpack(encoded)[rows, places])
        return Encoded(memories, self.selection.attention.remember(states, bank))

    def plan(self, latent: Array, bag: Array | None) -> tuple[Array, int]:
        """The bags' logits, from [SN] states and `Encoded.bag`, and the token that opens each bag's text."""
        assert self.planner is not None
        return self.planner(latent), self.sn

    def select(self, hidden: Array, packing: Packing, encoded: Encoded) -> Array:
        if self.selection is None or encoded.bank is None:
            return hidden
        return self.selection(hidden, packing, encoded.bank)


def is_new(parameter: str) -> bool:
    """The planner's output matrix is a copy of BART's embedding, so it is not new."""
    return not parameter.startswith(("bart.", "planner.words."))
