"""TransSent with a pretrained decoder: GPT-2 writes the tail from the translated vector.

It trains after TransSent, whose weights stay as they are. TransSent stops early for it: later, its vectors
hold the training tails by heart, and GPT-2 would learn to trust vectors that new heads never give.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from flax import nnx
from jax import Array
from tokenizers import Tokenizer

from nlg_jax import hosts
from nlg_jax.backbones import Gpt2, Gpt2Config, gpt2_choice, pretrained
from nlg_jax.backbones.attention import Memory
from nlg_jax.backbones.dropout import Dropout
from nlg_jax.backbones.layers import Linear
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.backbones.packing import Packing
from nlg_jax.backbones.transformer import empty_cache
from nlg_jax.stages import MAIN, stage_folder
from nlg_jax.training.cross_entropy import summed_cross_entropy
from transsent_jax import system
from transsent_jax.config import FLUENT
from transsent_jax.stored_run import StoredRun
from transsent_jax.vocabulary import END, SPECIAL_TOKENS, Tokens

if TYPE_CHECKING:
    from transsent_jax.training import Training


class Subwords(NamedTuple):
    """GPT-2's tokens, numbered after the special ones that all of TransSent's decoders share."""

    tokenizer: Tokenizer

    def labels(self, clauses: Sequence[str], positions: int) -> list[Tokens]:
        texts = self.tokenizer.encode_batch([f" {clause}" for clause in clauses], add_special_tokens=False)
        return [[*(SPECIAL_TOKENS + token for token in text.ids), END][: positions + 1] for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(
            [token - SPECIAL_TOKENS for token in tokens if token >= SPECIAL_TOKENS]
        ).strip()


class State(NamedTuple):
    guidance: Array  # [rows, 2, width]
    cache: list[Memory]
    position: Array


class FluentDecoder(nnx.Module):
    """The vector is added to every token's embedding, and by a matrix of its own to the first."""

    def __init__(self, gpt2: Gpt2, vector: int, dtype: Any, rngs: nnx.Rngs) -> None:
        self.gpt2 = gpt2
        zeros = nnx.initializers.zeros  # so that training starts from GPT-2 itself
        self.guide = Linear(vector, 2 * gpt2.config.n_embd, kernel_init=zeros, dtype=dtype, rngs=rngs)

    def surprise(self, vectors: Array, labels: Array, packing: Packing, dropout: Dropout) -> Array:
        """The sum of -log p(label) over the real cells of [rows, length]."""
        guidance, is_later = self._guidance(dropout(vectors)), jnp.arange(labels.shape[1]) > 0
        added = packing.pack(guidance[:, is_later.astype(int)])
        hidden = self.gpt2.decode(
            self._own(jnp.pad(labels[:, :-1], ((0, 0), (1, 0)))), packing, added, dropout
        )
        return summed_cross_entropy(
            self.gpt2.tokens, hidden, packing.pack(self._own(labels)), packing.pack(packing.mask)
        )

    def start(self, inputs: Array, length: int) -> State:
        rows = len(inputs)
        return State(
            self._guidance(inputs), empty_cache(self.gpt2.layers, rows, length), jnp.zeros(rows, int)
        )

    def step(self, state: State, token: Array) -> tuple[Array, State]:
        added = state.guidance[jnp.arange(token.size), jnp.minimum(state.position, 1)]
        hidden, cache = self.gpt2.decode_step(self._own(token), state.position, state.cache, added)
        own, edge = self.gpt2.tokens.logits(hidden), self.gpt2.config.bos_token_id
        logits = jnp.pad(
            own.at[:, edge].set(-jnp.inf), ((0, 0), (SPECIAL_TOKENS, 0)), constant_values=-jnp.inf
        )
        return logits.at[:, END].set(own[:, edge]), State(state.guidance, cache, state.position + 1)

    def _guidance(self, vectors: Array) -> Array:
        return self.guide(vectors).reshape(len(vectors), 2, -1)

    def _own(self, tokens: Array) -> Array:
        """GPT-2 has one token for both the start and the end."""
        return jnp.where(tokens < SPECIAL_TOKENS, self.gpt2.config.bos_token_id, tokens - SPECIAL_TOKENS)


def train(training: "Training") -> None:
    from transsent_jax.fluent_training import FluentTrainable  # loading a run does not need Grain

    config, name = training.config, training.config.fluent.pretrained
    shape, tokenizer = gpt2_choice.fetch(name)
    system.train(training, config.fluent.vector_epochs)
    own, dtype = training.stage_config(FLUENT), compute_dtype(config.model.dtype)

    def build() -> FluentDecoder:
        return FluentDecoder(gpt2_choice.build(name, dtype, own.seed), config.model.width, dtype, nnx.Rngs(0))

    def trainable() -> FluentTrainable:
        hosts.on_leader(lambda: pretrained.store(stage_folder(training.run.folder, FLUENT), shape, tokenizer))
        model = system.open_model(training.run)
        return FluentTrainable(own, training, model, Subwords(tokenizer).labels, build)

    training.fit(FLUENT, own, [training.keys[MAIN], name], trainable)


def load(run: StoredRun) -> system.TransSentWriter:
    shape, tokenizer = pretrained.read_stored(stage_folder(run.folder, FLUENT), Gpt2Config)
    writer, dtype = system.load(run), compute_dtype(run.config.model.dtype)
    writer.tail_vocabulary = Subwords(tokenizer)
    writer.decoder = run.open(
        FLUENT,
        lambda rngs: FluentDecoder(Gpt2(shape, dtype=dtype, rngs=rngs), run.config.model.width, dtype, rngs),
    )
    return writer
