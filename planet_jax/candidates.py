"""Picks one of several sampled texts by what the model itself makes of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from nlg_jax.backbones.packing import Packing
from planet_jax.decoder import DecoderState
from planet_jax.model import Planet
from planet_jax.texts import Text


class Candidate(NamedTuple):
    text: Text
    coverage: float = 0.0  # from 0 to 1
    likelihood: float = 0.0  # nats for each token, before any guidance
    coherence: float = 0.0  # from 0 to 1, if the model has the head

    def merit(self) -> float:
        return self.likelihood + self.coverage + self.coherence


@jax.jit
def own_coherence(model: Planet, state: DecoderState, slot: Array, length: Array) -> Array:
    """Eq 9 for the text in one slot, from the states that sampling left."""
    assert model.scorer is not None
    hidden, bank = state.hidden[slot], jax.tree.map(lambda x: x[slot][None], state.encoded.bank)
    packing = Packing(jnp.arange(len(hidden))[None] < length)
    return model.scorer(model.select(hidden, packing, state.encoded._replace(bank=bank)), packing)[0]
