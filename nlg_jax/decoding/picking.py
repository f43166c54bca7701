"""Picks the next token, with randomness that belongs to the example."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


def draws_for(seed: int, count: int) -> np.ndarray:
    """An example's uniform draws, one for each token that it may generate."""
    return np.random.default_rng(seed).random(count, np.float32)


def pick(logits: Array, draws: Array, top_k: int, top_p: ArrayLike) -> Array:
    """[rows, vocabulary] -> [rows]: top-k (0 keeps all), renormalise, top-p, and invert the distribution."""
    best, tokens = jax.lax.top_k(logits, min(top_k or logits.shape[1], logits.shape[1]))
    probabilities = jax.nn.softmax(best)
    mass_before = jnp.cumsum(probabilities, axis=1) - probabilities
    kept = (mass_before < top_p) & (probabilities > 0)
    point = draws[:, None] * jnp.sum(probabilities, axis=1, where=kept, keepdims=True)
    rank = jnp.sum(kept & (mass_before <= point), axis=1, keepdims=True) - 1
    return jnp.take_along_axis(tokens, rank, axis=1)[:, 0]
