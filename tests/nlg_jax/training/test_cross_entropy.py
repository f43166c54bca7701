import chex
import jax
import numpy as np
import optax
from flax import nnx

from nlg_jax.backbones.layers import TokenTable
from nlg_jax.training import cross_entropy


def test_chunks_give_the_loss_and_gradients_of_the_whole(monkeypatch):
    monkeypatch.setattr(cross_entropy, "CHUNK_TOKENS", 4)
    rng, table = np.random.default_rng(0), TokenTable(50, 8, dtype="float32", rngs=nnx.Rngs(0))
    hidden, labels, weights = rng.normal(0, 9, (11, 8)), rng.integers(50, size=11), rng.random(11)

    def whole(table, hidden):
        logits = (hidden @ table.embedding[...].T + table.bias[...])[:, :50]
        return 3 * weights @ optax.softmax_cross_entropy_with_integer_labels(logits, labels)

    def chunked(table, hidden):
        return 3 * cross_entropy.summed_cross_entropy(table, hidden, labels, weights)

    results = [jax.jit(jax.value_and_grad(loss, (0, 1)))(table, hidden) for loss in (whole, chunked)]
    chex.assert_trees_all_close(*results, atol=1e-4)
    chex.assert_trees_all_close(chunked(table, hidden), results[0][0], atol=1e-4)
