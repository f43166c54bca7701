"""Races whole train steps: collation, dropout, loss, gradients, clipping and AdamW."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
import torch.fx.experimental._config
from flax import nnx
from ml_collections import ConfigDict

from benchmarks.machine import Field, Peer, jax_name
from benchmarks.timing import CompileClock, Contestant, Result, race
from benchmarks.workload import random_weights, spread_over
from input_pipeline.collation import Collator, Layout
from input_pipeline.packing import SURVEYED_STEPS, rungs_for
from nlg_jax.training.mesh import make_mesh
from nlg_jax.training.optimiser import MAX_GRADIENT_NORM, make_optimiser, make_schedule
from nlg_jax.training.step import Steps, TrainState, parameters
from nlg_jax.training.trainable import Loss

RUN_STEPS = 100_000  # a long run

Step = list[Any]
Rounds = Sequence[Sequence[Step]]  # the steps of each repeat


class Training(NamedTuple):
    """One model's training, on both sides."""

    name: str
    train: ConfigDict
    draw_row: Callable[[np.random.Generator], Any]
    layout: Layout
    build: Callable[[str, nnx.Rngs], nnx.Module]  # for a dtype
    loss: Loss
    build_torch: Callable[[], torch.nn.Module]
    torch_loss: Callable[[Any, Step, str], torch.Tensor]  # of a model and a step, on a device


def time_training(training: Training, steps: int, field: Field) -> Result:
    size, repeats, rng = training.train.batch_size, field.repeats, np.random.default_rng(0)
    survey = [[training.draw_row(rng) for _ in range(size)] for _ in range(SURVEYED_STEPS)]
    collate = Collator(training.layout, survey, rungs_for(RUN_STEPS), size)
    # How well a step fills its shape sets JAX's rate, so the timed steps span a long run's fills.
    fills = [training.layout.needs(step)[0] / collate.sizes(step)[0] for step in survey]
    timed = spread_over(survey, fills, steps * repeats)
    rounds = [timed[repeat::repeats] for repeat in range(repeats)]

    clock = CompileClock()
    contestants = _jax_contestants(training, rounds, collate, field.dtypes, clock)
    contestants |= _torch_contestants(training, rounds, field.peers) if field.peers else {}
    work = f"Train {training.name}, batch {size}"
    return Result(work, "examples/s", race(contestants, repeats, work, rehearse=True), clock.seconds)


def bare_steps(training: Training, dtype: str) -> tuple[nnx.Module, Steps]:
    """The model, without weights, and its jitted steps."""
    train, model = training.train, nnx.eval_shape(lambda: training.build(dtype, nnx.Rngs(0)))
    schedule = make_schedule(train.learning_rate, train.warmup_steps, RUN_STEPS)
    optimiser = make_optimiser(schedule, train.weight_decay, lambda _: False, 1)
    return model, Steps(model, training.loss, optimiser, make_mesh({}, train.batch_size), seed=0)


def _jax_contestants(
    training: Training, rounds: Rounds, collate: Collator, dtypes: Sequence[str], clock: CompileClock
) -> dict[str, Contestant]:
    """They share one state, to save memory."""
    numbers = itertools.count(1)
    state: list[TrainState] = []

    def contestant(dtype: str) -> Contestant:
        model, steps = bare_steps(training, dtype)
        state[:] = state or [steps.start(parameters(random_weights(model)))]
        with clock.running():  # ahead of time, so that the clock sees every shape
            compiled = {
                sizes: steps.train.lower(state[0], collate(step), np.int32(0)).compile()
                for sizes, step in {collate.sizes(step): step for step in itertools.chain(*rounds)}.items()
            }

        def run(repeat: int) -> int:
            for step in rounds[repeat]:
                state[0], metrics = compiled[collate.sizes(step)](
                    state[0], collate(step), np.int32(next(numbers))
                )
            jax.block_until_ready(state)
            _check_finite(float(metrics["loss"]))
            return sum(map(len, rounds[repeat]))

        return run

    return {jax_name(dtype): contestant(dtype) for dtype in dtypes}


def _torch_contestants(training: Training, rounds: Rounds, peers: Sequence[Peer]) -> dict[str, Contestant]:
    """They share one model and its optimiser, to save memory."""
    device = peers[0].device
    model = training.build_torch().to(device).train()
    optimiser = torch_optimiser(model, training.train)

    def contestant(peer: Peer) -> Contestant:
        forward = torch.compile(model, dynamic=True) if peer.compiled else model

        def run(repeat: int) -> int:
            for step in rounds[repeat]:
                with torch.autocast(device, torch.bfloat16, enabled=peer.bfloat16):
                    loss = training.torch_loss(forward, step, device)
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            _check_finite(loss.item())
            return sum(map(len, rounds[repeat]))

        return run

    torch.compiler.reset()  # or earlier rows would use up its limit on recompilations
    # Two lengths that happen to be equal in the first batch would otherwise cost a second compilation.
    torch.fx.experimental._config.use_duck_shape = False
    return {peer.name: contestant(peer) for peer in peers}


def torch_optimiser(model: torch.nn.Module, train: ConfigDict) -> torch.optim.Optimizer:
    """Fused AdamW that clips first, with no decay on biases and norms."""
    weights = list(model.parameters())
    groups = [
        {"params": [weight for weight in weights if weight.ndim > 1], "weight_decay": train.weight_decay},
        {"params": [weight for weight in weights if weight.ndim == 1], "weight_decay": 0.0},
    ]

    def clip(*_: object) -> None:
        torch.nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM, foreach=True)

    optimiser = torch.optim.AdamW(groups, lr=train.learning_rate, fused=True)
    optimiser.register_step_pre_hook(clip)
    return optimiser


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise RuntimeError(f"the loss is {loss}, so the timing means nothing")
