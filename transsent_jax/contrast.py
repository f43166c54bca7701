"""Favours what a tail's marker makes likelier, as classifier-free guidance does (Ho & Salimans, 2022)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from nlg_jax.decoding.sampler import Decoder


class Contrasted(NamedTuple):
    """Decodes each row from its own vector and from the mean of all markers', and widens the gap."""

    inner: Decoder
    weight: float

    def start(self, inputs: tuple[Array, Array], length: int) -> list[Any]:
        return [self.inner.start(vectors, length) for vectors in inputs]

    def step(self, state: list[Any], token: Array) -> tuple[Array, list[Any]]:
        (own, neutral), after = zip(*(self.inner.step(each, token) for each in state), strict=True)
        return jnp.where(jnp.isfinite(own), own + self.weight * (own - neutral), own), list(after)
