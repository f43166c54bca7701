"""Gaussian latents, and the loss terms that keep a decoder from ignoring them."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from nlg_jax.training.trainable import Measure, Term, Terms
from transsent_jax.lanes import Lanes
from transsent_jax.vocabulary import UNKNOWN

ACTIVE_VARIANCE = 0.01  # a latent unit is active if its posterior mean varies this much over the data
BAG_WEIGHT = 0.5


class Gaussian(NamedTuple):
    mean: Array
    log_variance: Array

    @classmethod
    def of(cls, side_by_side: Array) -> Self:
        return cls(*jnp.split(side_by_side.astype(jnp.float32), 2, axis=1))

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_variance / 2) * noise

    def divergence_from(self, prior: "Gaussian") -> Array:
        """KL(self || prior) for each unit."""
        spread = (jnp.exp(self.log_variance) + (self.mean - prior.mean) ** 2) * jnp.exp(-prior.log_variance)
        return (prior.log_variance - self.log_variance + spread - 1) / 2


def bag_term(logits: Array, clauses: Lanes, real: Array) -> Term:
    """The bag of words can be predicted only from the latent, so the model cannot do without it."""
    each = jax.nn.log_softmax(logits)[clauses.clause, clauses.labels]
    return Term(-jnp.sum(each, where=clauses.labels > UNKNOWN), real.sum(), BAG_WEIGHT)


def kl_terms(posterior: Gaussian, prior: Gaussian, real: Array, weight: Array, free_nats: float) -> Terms:
    divergence, examples = posterior.divergence_from(prior), real.sum()
    paid = jnp.maximum(divergence, free_nats).sum(where=real[:, None])
    shift = posterior.mean - prior.mean
    return {
        "kl": Term(paid, examples, weight),
        "kl_nats": Measure(divergence.sum(where=real[:, None]), examples),
        "kl_weight": Measure(weight * examples, examples),
        "active_units": Measure(
            jnp.stack([shift, shift**2]).sum(1, where=real[:, None]), examples, _count_active
        ),
    }


def _count_active(moments: Array) -> Array:
    return jnp.sum(moments[1] - moments[0] ** 2 > ACTIVE_VARIANCE)
