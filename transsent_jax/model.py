"""TransSent above its frozen encoder (section 4). Every vector is [rows, width]."""

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from ml_collections import ConfigDict

from nlg_jax.backbones.layers import Linear, normal
from nlg_jax.backbones.matmul import compute_dtype, matmul
from transsent_jax.backbone import Backbone
from transsent_jax.decoder import ClauseDecoder

EPSILON = 1e-6


class TransSent(nnx.Module):
    def __init__(self, backbone: Backbone, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, markers, dtype = config.model.width, len(backbone.markers), compute_dtype(config.model.dtype)
        joined = config.model.positions * backbone.config.hidden_size
        self.dtype = dtype
        self.centre = nnx.Param(jnp.zeros(joined))  # the mean of the training encodings; never trained
        self.projection = Linear(joined, width, use_bias=False, kernel_init=normal, dtype=dtype, rngs=rngs)
        self.marker_matrices = nnx.Param(jnp.tile(jnp.eye(width), markers))  # each M_r, side by side
        self.marker_vectors = nnx.Param(jax.random.normal(rngs.params(), (markers, width)))
        self.translation = Linear(2 * width, width, use_bias=False, dtype=dtype, rngs=rngs)
        self.back_hidden = Linear(width, width, dtype=dtype, rngs=rngs)
        self.back_output = Linear(width, width, dtype=dtype, rngs=rngs)
        self.decoder = ClauseDecoder(backbone.vocabulary.size, width, width, dtype=dtype, rngs=rngs)

    def represent(self, encodings: Array) -> Array:
        """Eq 2, from [rows, positions * encoder width]."""
        return standardise(nnx.relu(self.projection(encodings - jax.lax.stop_gradient(self.centre[...]))))

    def to_relation_space(self, z: Array, markers: Array) -> Array:
        """Eq 6. One product for all markers costs less than gathering a matrix for each row."""
        for_every_marker = matmul(z, self.marker_matrices[...], self.dtype).reshape(len(z), -1, z.shape[1])
        return for_every_marker[jnp.arange(len(z)), markers]

    def translate(self, head: Array, markers: Array) -> Array:
        """Eq 7, in relation space."""
        return self.translation(jnp.concatenate([normalise(head), self.marker_vectors[markers]], axis=1))

    def to_discourse_space(self, translated: Array) -> Array:
        return standardise(self.back_output(standardise(nnx.relu(self.back_hidden(translated)))))

    def transfer(self, head_encodings: Array, markers: Array) -> Array:
        """The vector from which the decoder writes the tail."""
        head = self.to_relation_space(self.represent(head_encodings), markers)
        return self.to_discourse_space(self.translate(head, markers))


def normalise(x: Array) -> Array:
    """To a mean square of 1. Otherwise M_r = 0 would be the best answer to Eq 8."""
    return x * jax.lax.rsqrt(jnp.mean(x**2, axis=1, keepdims=True) + EPSILON)


def standardise(x: Array) -> Array:
    """A ReLU's outputs share a large positive part, which Adam would amplify until little else is left."""
    return normalise(x - x.mean(axis=1, keepdims=True))
