"""How surprising GPT-2 finds some texts."""

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from tokenizers import Tokenizer

from nlg_jax import hosts
from nlg_jax.backbones import Gpt2, Gpt2Config, gpt2_choice, pretrained
from nlg_jax.backbones.layers import for_inference
from nlg_jax.backbones.matmul import compute_dtype
from nlg_jax.backbones.packing import Packing
from nlg_jax.evaluation.tallies import Tally
from nlg_jax.inference import map_rows
from nlg_jax.settings import LANGUAGE_MODEL
from nlg_jax.training.cross_entropy import token_cross_entropy


class LanguageModel:
    def __init__(self, network: Gpt2, tokenizer: Tokenizer) -> None:
        self._network, self._tokenizer = for_inference(network), tokenizer
        self._totals: dict[tuple[int, ...], float] = {}  # so that a subset of some texts costs nothing more

    def score(self, texts: Sequence[str]) -> dict[str, float]:
        """`nll` is one mean over all tokens, so that `ppl` is its exponential. Without tokens, neither."""
        config = self._network.config
        window = config.n_positions - 1  # a longer text is scored in pieces
        pieces = [
            [
                (config.bos_token_id, *text.ids[start : start + window])
                for start in range(0, len(text.ids), window)
            ]
            for text in self._tokenizer.encode_batch(texts, add_special_tokens=False)
        ]
        if not any(pieces):
            return {}
        new = [row for row in dict.fromkeys(itertools.chain(*pieces)) if row not in self._totals]
        self._totals.update(
            zip(new, map(float, map_rows(_surprise, self._network, new, window + 1)), strict=True)
        )
        totals = [sum(self._totals[row] for row in rows) for rows in pieces]
        sizes = [sum(len(row) - 1 for row in rows) for rows in pieces]
        return {"ppl": Tally.mean(totals, sizes, "exp_ratio"), "nll": Tally.mean(totals, sizes)}


def load(name: str) -> LanguageModel | None:
    if not all(hosts.on_each(lambda: is_available(name))):
        return None
    return LanguageModel(gpt2_choice.build(name, compute_dtype("auto"), 0), gpt2_choice.fetch(name)[1])


def is_available(name: str) -> bool:
    return pretrained.is_available(Gpt2Config, name, LANGUAGE_MODEL, "Perplexity", "scoring.language_model")


@functools.partial(jax.jit, static_argnames="capacity")
def _surprise(network: Gpt2, ids: Array, mask: Array, capacity: int) -> Array:
    packing = Packing.of(mask[:, 1:], capacity)
    each = token_cross_entropy(network.tokens, network.decode(ids[:, :-1], packing), packing.pack(ids[:, 1:]))
    return jnp.sum(packing.unpack(each), axis=1)
