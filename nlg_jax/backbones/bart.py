"""BART (Lewis et al., 2020). Hidden states are packed, [tokens, width]; ids are padded, [rows, length]."""

import dataclasses
import os
from collections.abc import Sequence
from typing import ClassVar, Self

import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from nlg_jax.backbones import pretrained, weight_names
from nlg_jax.backbones.attention import Memory
from nlg_jax.backbones.dropout import NO_DROPOUT, Dropout
from nlg_jax.backbones.layers import TokenTable, layer_norm, normal
from nlg_jax.backbones.packing import Packing
from nlg_jax.backbones.transformer import Layer, LayerShape, step

POSITION_OFFSET = 2  # BART never uses the first two rows of its position tables


@dataclasses.dataclass(frozen=True)
class BartConfig(pretrained.Config):
    """The defaults are BART-base's."""

    model_type: ClassVar[str] = "bart"
    vocab_size: int = 50265
    d_model: int = 768
    encoder_layers: int = 6
    decoder_layers: int = 6
    encoder_attention_heads: int = 12
    decoder_attention_heads: int = 12
    encoder_ffn_dim: int = 3072
    decoder_ffn_dim: int = 3072
    max_position_embeddings: int = 1024
    activation_function: str = "gelu"
    scale_embedding: bool = False
    bos_token_id: int = 0
    pad_token_id: int = 1
    eos_token_id: int = 2
    decoder_start_token_id: int = 2


class Stack(nnx.Module):
    def __init__(self, config: BartConfig, is_decoder: bool, *, dtype: DTypeLike, rngs: nnx.Rngs) -> None:
        depth = config.decoder_layers if is_decoder else config.encoder_layers
        heads = config.decoder_attention_heads if is_decoder else config.encoder_attention_heads
        inner = config.decoder_ffn_dim if is_decoder else config.encoder_ffn_dim
        shape = LayerShape(
            config.d_model,
            heads,
            inner,
            config.activation_function,
            reads_source=is_decoder,
            drops_inner=True,
        )
        positions = config.max_position_embeddings + POSITION_OFFSET
        self.positions = nnx.Param(normal(rngs.params(), (positions, config.d_model)))
        self.input_norm = layer_norm(config.d_model, dtype=dtype, rngs=rngs)
        self.layers = nnx.List(Layer(shape, dtype=dtype, rngs=rngs) for _ in range(depth))


class Bart(nnx.Module):
    def __init__(self, config: BartConfig, *, dtype: DTypeLike = jnp.float32, rngs: nnx.Rngs) -> None:
        self.config, self.dtype = config, dtype
        self.tokens = TokenTable(config.vocab_size, config.d_model, dtype=dtype, rngs=rngs)
        self.encoder = Stack(config, is_decoder=False, dtype=dtype, rngs=rngs)
        self.decoder = Stack(config, is_decoder=True, dtype=dtype, rngs=rngs)

    @classmethod
    def from_pretrained(
        cls, name: str | os.PathLike[str], *, vocab_size: int = 0, dtype: DTypeLike = jnp.float32
    ) -> Self:
        """Loads safetensors by hub name or from a folder. A larger `vocab_size` makes room for new tokens."""
        config = BartConfig.from_pretrained(name)
        config = dataclasses.replace(config, vocab_size=max(vocab_size, config.vocab_size))
        return pretrained.load(lambda: cls(config, dtype=dtype, rngs=nnx.Rngs(0)), name, weight_names.bart)

    def encode(self, ids: Array, packing: Packing, dropout: Dropout = NO_DROPOUT) -> Array:
        x = dropout(self._embed_rows(self.encoder, ids, packing))
        for layer in self.encoder.layers:
            x = layer(x, packing, layer.remember(x, packing), dropout=dropout)
        return x

    def remember_source(self, encoded: Array, packing: Packing) -> list[Memory]:
        """Each decoder layer's keys and values for the source."""
        return [layer.cross_attention.remember(encoded, packing) for layer in self.decoder.layers]

    def decode(
        self, ids: Array, packing: Packing, source: Sequence[Memory], dropout: Dropout = NO_DROPOUT
    ) -> Array:
        x = dropout(self._embed_rows(self.decoder, ids, packing))
        for layer, memory in zip(self.decoder.layers, source, strict=True):
            x = layer(x, packing, layer.remember(x, packing), memory, causal=True, dropout=dropout)
        return x

    def decode_step(
        self, token: Array, position: Array, cache: Sequence[Memory], source: Sequence[Memory]
    ) -> tuple[Array, list[Memory]]:
        """`decode` for one more token in each row."""
        return step(self.decoder.layers, self._embed(self.decoder, token, position), position, cache, source)

    def packing(self, ids: Array, capacity: int | None = None) -> Packing:
        pretrained.check_length(ids, self.config.max_position_embeddings)
        return Packing.of(ids != self.config.pad_token_id, capacity)

    def logits(self, source_ids: ArrayLike, decoder_ids: ArrayLike) -> Array:
        """[batch, length, vocabulary]. Pad ids are masked."""
        source_ids, decoder_ids = jnp.asarray(source_ids), jnp.asarray(decoder_ids)
        source, target = self.packing(source_ids), self.packing(decoder_ids)
        memory = self.remember_source(self.encode(source_ids, source), source)
        logits = self.tokens.logits(self.decode(decoder_ids, target, memory))
        return target.unpack(logits[:, : self.config.vocab_size])

    def _embed_rows(self, stack: Stack, ids: Array, packing: Packing) -> Array:
        return self._embed(stack, packing.pack(ids), packing.positions())

    def _embed(self, stack: Stack, ids: Array, positions: Array) -> Array:
        scale = self.config.d_model**0.5 if self.config.scale_embedding else 1.0
        return stack.input_norm(self.tokens.embed(ids) * scale + stack.positions[positions + POSITION_OFFSET])
