"""Our LSTM, whose gradient is written by hand, against PyTorch's."""

import jax
import numpy as np
import pytest
import torch
from flax import nnx

from nlg_jax.backbones.lstm import Lstm


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.1)])
def test_states_and_gradients_match_pytorch_across_a_restart(dtype, tolerance):
    torch.manual_seed(0)
    reference, x, pull = torch.nn.LSTM(3, 5), torch.randn(7, 16, 3, requires_grad=True), torch.randn(7, 16, 5)
    expected = torch.cat([reference(x[:4])[0], reference(x[4:])[0]])
    (expected * pull).sum().backward()

    lstm = Lstm(3, 5, dtype=np.dtype(dtype), rngs=nnx.Rngs(0))
    lstm.drive.kernel[...] = reference.weight_ih_l0.detach().numpy().T
    lstm.drive.bias[...] = (reference.bias_ih_l0 + reference.bias_hh_l0).detach().numpy()
    lstm.recurrent.kernel[...] = reference.weight_hh_l0.detach().numpy().T

    def objective(lstm, x):
        states = lstm(lstm.drive(x), np.tile(np.arange(7)[:, None] == 4, 16))
        return (states * pull.numpy()).sum(), states

    (d_lstm, d_x), states = jax.jit(jax.grad(objective, (0, 1), has_aux=True))(lstm, x.detach().numpy())
    for ours, theirs in [
        (states, expected.detach()),
        (d_x, x.grad),
        (d_lstm.recurrent.kernel[...], reference.weight_hh_l0.grad.T),
        (d_lstm.drive.kernel[...], reference.weight_ih_l0.grad.T),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=tolerance * theirs.abs().max() / 2)
