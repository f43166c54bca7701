"""The peer does the same work as the model that it is timed against."""

import jax
import numpy as np
import pytest
import torch
from flax import nnx

from benchmarks.pair_workload import PairWorkload
from benchmarks.transsent_training import transsent_training
from benchmarks.workload import random_weights
from input_pipeline.collation import Collator
from nlg_jax.training.step import summarise


def test_the_peer_has_the_same_loss():
    training, rng = transsent_training(PairWorkload.make(None, tiny=True)), np.random.default_rng(0)
    ours, peer = (
        random_weights(nnx.eval_shape(lambda: training.build("float32", nnx.Rngs(0)))),
        training.build_torch().eval(),
    )
    lstm, words = ours.decoder.lstm, ours.decoder.tokens
    for theirs, weight in {
        peer.centre: ours.centre,
        peer.projection.weight: ours.projection.kernel.T,
        peer.marker_matrices.weight: ours.marker_matrices.T,
        peer.marker_vectors.weight: ours.marker_vectors,
        peer.translation.weight: ours.translation.kernel.T,
        peer.back[0].weight: ours.back_hidden.kernel.T,
        peer.back[0].bias: ours.back_hidden.bias,
        peer.back[3].weight: ours.back_output.kernel.T,
        peer.back[3].bias: ours.back_output.bias,
        peer.output.weight: words.embedding[: words.vocab_size],
        peer.output.bias: words.bias[: words.vocab_size],
        peer.lstm.weight_ih_l0: np.vstack([lstm.drive.kernel[...], ours.decoder.guide.kernel[...]]).T,
        peer.lstm.bias_ih_l0: lstm.drive.bias,
        peer.lstm.weight_hh_l0: lstm.recurrent.kernel.T,
    }.items():
        theirs.data = torch.tensor(np.array(weight[...]))
    rows = [training.draw_row(rng) for _ in range(6)]
    loss = jax.jit(
        lambda model, batch: summarise(jax.vmap(lambda shard: training.loss(model, shard, None))(batch))
    )
    expected = loss(ours, Collator(training.layout, [rows], 1, 6)(rows))["loss"]
    assert training.torch_loss(peer, rows, "cpu").item() == pytest.approx(float(expected), rel=1e-5)
