"""Each platform's own forms of attention and matrix products give the plain ones' values."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from nlg_jax.backbones.attention import Attention
from nlg_jax.backbones.layers import Linear, TokenTable, for_inference
from nlg_jax.backbones.lstm import BiLstm
from nlg_jax.backbones.packing import Packing
from nlg_jax.training.cross_entropy import summed_cross_entropy

RNG = np.random.default_rng(0)


def normal(*shape):
    return jnp.float32(RNG.standard_normal(shape))


@pytest.mark.parametrize("causal", [False, True])
def test_attention_row_by_row_has_the_gradients_of_jaxs_own(causal, monkeypatch):
    monkeypatch.setattr("nlg_jax.backbones.attention.SHORT_ROW_SCORES", 0)
    layer, x, weights = Attention(16, 2, dtype=jnp.float32, rngs=nnx.Rngs(0)), normal(27, 16), normal(27, 16)
    packing = Packing(np.arange(9) < np.array([[9], [4], [0]]))

    def ours(layer, x):
        return jnp.sum(weights * layer(x, packing, layer.remember(x, packing), causal))

    def plain(layer, x):
        parts = (each(x).reshape(3, 9, 2, 8) for each in (layer.query, layer.key, layer.value))
        mixed = jax.nn.dot_product_attention(*parts, mask=packing.mask[:, None, None], is_causal=causal)
        return jnp.sum(weights * layer.output(mixed.reshape(27, 16)))

    chex.assert_trees_all_close(
        *(jax.jit(jax.value_and_grad(f, (0, 1)))(layer, x) for f in (ours, plain)), atol=1e-4
    )


@pytest.mark.parametrize("cpu", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 3e-2)])
def test_a_layer_made_ready_for_inference_gives_the_same_for_any_number_of_rows(
    dtype, tolerance, cpu, monkeypatch
):
    for module in ("matmul", "layers"):
        monkeypatch.setattr(f"nlg_jax.backbones.{module}.on_cpu", lambda: cpu)
    layer = Linear(24, 40, dtype=dtype, rngs=nnx.Rngs(0))
    kernel = np.array(layer.kernel[...])
    for_inference(for_inference(layer))
    for rows in (1, 5, 70):
        x = normal(rows, 24)
        np.testing.assert_allclose(np.float32(layer(x)), np.array(x) @ kernel, atol=tolerance)


def test_an_lstm_reads_each_stretch_by_itself_before_and_after_it_is_made_ready():
    reader, x = BiLstm(6, 8, dtype=jnp.float32, rngs=nnx.Rngs(0)), normal(1, 7, 6)
    apart = np.concatenate(
        [reader(part, jnp.zeros(part.shape[:2], bool)) for part in (x[:, :3], x[:, 3:])], 1
    )
    np.testing.assert_allclose(for_inference(reader)(x, jnp.arange(7)[None] == 3), apart, atol=1e-5)


def test_a_confident_tokens_gradient_survives_bfloat16():
    def gradients(dtype):
        table = TokenTable(50, 64, dtype=dtype, rngs=nnx.Rngs(0))
        table.embedding[...] = table.embedding[...].astype(jnp.bfloat16).astype(jnp.float32)
        hidden, labels = 512 * table.embedding[:20], jnp.arange(20)
        return jax.grad(summed_cross_entropy, (0, 1))(table, hidden, labels, jnp.ones(20))

    for low, high in zip(*(jax.tree.leaves(gradients(d)) for d in (jnp.bfloat16, jnp.float32)), strict=True):
        assert np.abs(low - high).max() < 0.02 * np.abs(high).max()
