"""Whole train steps: collation, dropout, loss, gradients, clipping and AdamW."""

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import numpy as np
import torch
import torch.fx.experimental._config
from ml_collections import ConfigDict

from benchmarks import torch_batches, torch_planet
from benchmarks.machine import Peer
from benchmarks.timing import JAX, CompileClock, Contestant, Result, race
from benchmarks.workload import Workload, spread_over
from input_pipeline.collation import Collator
from input_pipeline.packing import SURVEYED_STEPS, rungs_for
from nlg_jax import settings
from nlg_jax.training.mesh import make_mesh
from nlg_jax.training.optimiser import make_optimiser, make_schedule
from nlg_jax.training.step import Steps, parameters
from planet_jax.batches import Rows, RowsLayout, make_rows
from planet_jax.config import VARIANTS, default_config, negative_kinds
from planet_jax.examples import make_examples
from planet_jax.losses import planet_loss
from planet_jax.model import is_new
from planet_jax.negatives import Negatives

RUN_STEPS = 100_000  # a long run

Step = list[Rows]
Rounds = Sequence[Sequence[Step]]  # the steps of each repeat


def time_training(
    workload: Workload, system: str, batch_size: int, steps: int, repeats: int, peers: Sequence[Peer]
) -> Result:
    config = default_config()
    settings.update(config, VARIANTS[system] | {"train.batch_size": batch_size})
    survey = _draw_steps(workload, config)
    layout = RowsLayout.of(workload.vocabulary, config)
    collate = Collator(layout, survey, rungs_for(RUN_STEPS), batch_size)
    # How well a step fills its shape sets JAX's rate, so the timed steps span a long run's fills.
    fills = [layout.needs(step).decoder_tokens / collate(step).sizes.decoder_tokens for step in survey]
    timed = spread_over(survey, fills, steps * repeats)
    rounds = [timed[repeat::repeats] for repeat in range(repeats)]

    clock = CompileClock()
    contestants = {JAX: _jax_contestant(workload, config, rounds, collate, clock)}
    contestants |= _torch_contestants(workload, config, rounds, peers)
    work = f"Train `{system}`, batch {batch_size}"
    return Result(work, "examples/s", race(contestants, repeats, work, rehearse=True), clock.seconds)


def _draw_steps(workload: Workload, config: ConfigDict) -> list[Step]:
    vocabulary, limits = workload.vocabulary, (config.model.max_source_tokens, config.model.max_target_tokens)
    examples = make_examples(workload.records, vocabulary, *limits, "train")
    for example in examples:  # a stand-in for MASK, of the same length
        example.refilled = [sentence[::-1] for sentence in example.sentences]
    negatives = Negatives(negative_kinds(config.loss), examples, config.model.max_target_tokens)
    rng = np.random.default_rng(config.seed)
    order = rng.integers(len(examples), size=(SURVEYED_STEPS, config.train.batch_size))
    return [[make_rows(examples[index], vocabulary, negatives, rng) for index in step] for step in order]


def _jax_contestant(
    workload: Workload,
    config: ConfigDict,
    rounds: Rounds,
    collate: Collator,
    clock: CompileClock,
) -> Contestant:
    train, model = config.train, workload.jax_model(config)
    schedule = make_schedule(train.learning_rate, train.warmup_steps, RUN_STEPS)
    optimiser = make_optimiser(schedule, train.weight_decay, is_new, train.new_layer_boost)
    loss, mesh = functools.partial(planet_loss, config=config), make_mesh({}, train.batch_size)
    steps = Steps(model, loss, optimiser, mesh, config.seed)
    batches = (collate(step) for step in itertools.chain(*rounds))
    with clock.running():
        state = steps.start(parameters(model))
        # Compiled ahead of time, so that the clock sees every shape.
        compiled = {
            sizes: steps.train.lower(state, batch, np.int32(0)).compile()
            for sizes, batch in {batch.sizes: batch for batch in batches}.items()
        }
    jax.block_until_ready(state)
    numbers = itertools.count(1)

    def run(repeat: int) -> int:
        nonlocal state
        for step in rounds[repeat]:
            batch = collate(step)
            state, metrics = compiled[batch.sizes](state, batch, np.int32(next(numbers)))
        jax.block_until_ready(state)
        _check_finite(float(metrics["loss"]))
        return sum(map(len, rounds[repeat]))

    return run


def _torch_contestants(
    workload: Workload, config: ConfigDict, rounds: Rounds, peers: Sequence[Peer]
) -> dict[str, Contestant]:
    """They share one model and its optimiser, to save memory."""
    vocabulary, device = workload.vocabulary, peers[0].device
    content = frozenset(np.flatnonzero(vocabulary.is_content).tolist())
    roles = torch_batches.TokenRoles(vocabulary.pad, vocabulary.bos, vocabulary.sn, content)
    model = torch_planet.TorchPlanet(workload.torch_config(config), config.loss).to(device).train()
    optimiser = torch_planet.make_optimiser(model, config.train)

    def contestant(peer: Peer) -> Contestant:
        forward = torch.compile(model, dynamic=True) if peer.compiled else model

        def train_on(steps: Sequence[Step]) -> int:
            for step in steps:
                with torch.autocast(device, torch.bfloat16, enabled=peer.bfloat16):
                    loss = forward(torch_batches.collate(step, roles).to(device))["loss"]
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            _check_finite(loss.item())
            return sum(map(len, steps))

        return lambda repeat: train_on(rounds[repeat])

    torch.compiler.reset()  # or earlier rows would use up its limit on recompilations
    # Two lengths that happen to be equal in the first batch would otherwise cost a second compilation.
    torch.fx.experimental._config.use_duck_shape = False
    return {peer.name: contestant(peer) for peer in peers}


def _check_finite(loss: float) -> None:
    if not math.isfinite(loss):
        raise RuntimeError(f"the loss is {loss}, so the timing means nothing")
