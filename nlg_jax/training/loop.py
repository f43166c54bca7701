"""The train loop: steps, logs, validation and checkpoints, from wherever the last run stopped."""

import contextlib
import itertools
import logging
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict
from tqdm.contrib.logging import logging_redirect_tqdm

from nlg_jax import files, hosts, run_folder
from nlg_jax.errors import Stopped
from nlg_jax.spreading import progress
from nlg_jax.training.checkpoints import Checkpoints, best_parameters
from nlg_jax.training.interruption import Interruption
from nlg_jax.training.mesh import batch_shards, join_hosts, make_mesh, own_shards
from nlg_jax.training.metrics_log import MetricsLog
from nlg_jax.training.optimiser import make_optimiser, make_schedule
from nlg_jax.training.step import Steps, parameters, summarise
from nlg_jax.training.trainable import Plan, Trainable
from nlg_jax.training.utilisation import Utilisation
from nlg_jax.training.window import Window, not_finite

log = logging.getLogger(__name__)

MAX_STEPS_BETWEEN_CHECKPOINTS = 1000
STEPS_BEFORE_PROFILE, PROFILED_STEPS = 3, 5


def train(trainable: Trainable, config: ConfigDict, folder: files.Path) -> None:
    """Trains under `config.seed`, `config.train` and `config.mesh`. Does nothing if `folder` is finished."""
    settings = config.train
    mesh = make_mesh(config.mesh, settings.batch_size, settings.accumulate)
    total = settings.max_steps or math.ceil(settings.epochs * trainable.train_size / settings.batch_size)
    epoch = math.ceil(trainable.train_size / settings.batch_size)
    checkpoint_every = settings.checkpoint_every or min(epoch, MAX_STEPS_BETWEEN_CHECKPOINTS)
    shards = batch_shards(mesh) * settings.accumulate
    plan = Plan(total, settings.batch_size, shards, own_shards(mesh, shards))
    schedule = make_schedule(settings.learning_rate, settings.warmup_steps, total)
    optimiser = make_optimiser(schedule, settings.weight_decay, trainable.is_new, settings.new_layer_boost)

    def on_mesh(batches: Iterable[Any]) -> Iterator[Any]:
        return (join_hosts(batch, mesh, shards) for batch in batches)

    with contextlib.ExitStack() as stack:
        checkpoints = stack.enter_context(Checkpoints(folder))
        model = trainable.build()
        model.set_attributes(remat=settings.remat, raise_if_not_found=False)
        steps, params = (
            Steps(model, trainable.loss, optimiser, mesh, config.seed, settings.accumulate),
            parameters(model),
        )
        start, state = checkpoints.restore_latest(steps.abstract_state)

        def has_stalled() -> bool:
            return 0 < trainable.patience <= checkpoints.steps_since_best() / checkpoint_every

        if start >= total or has_stalled():
            checkpoints.prune()
            return
        if state is None:
            if settings.start_from:
                params = best_parameters(files.to_path(settings.start_from), params, growing=True)
            state = steps.start(params)
        del model, params

        shape = " × ".join(map(str, mesh.shape.values()))
        log.info("Training from step %d to %d on %s %s", start, total, shape, jax.devices()[0].device_kind)
        batches = on_mesh(trainable.train_batches(plan, start))
        if settings.profile and hosts.is_leader():
            batches = stack.enter_context(contextlib.closing(_profiled(batches, total - start, folder)))
        metrics_log = stack.enter_context(contextlib.closing(MetricsLog(folder, start)))
        bar = stack.enter_context(progress("train", total, "step", initial=start))
        stack.enter_context(logging_redirect_tqdm())
        hosts.on_each(lambda: None)  # hosts get ready at their own pace, and devices wait only briefly
        interruption = stack.enter_context(Interruption(mesh))
        window, saved = Window(), start
        utilisation = Utilisation(steps.validate, steps.abstract_state.params, mesh.size)

        for step, batch in enumerate(batches, start + 1):
            state, metrics = steps.train(state, batch, np.int32(step))
            window.add(step, metrics)
            utilisation.count(batch)
            bar.update()
            validating = step % checkpoint_every == 0 or step == total
            if validating or step % settings.log_every == 0:
                row, seconds = window.close(plan.batch_size)
                row |= utilisation.since_last(seconds) | {"learning_rate": float(schedule(step - 1))}
                bar.set_postfix(loss=f"{row.get('loss', math.nan):.3f}", refresh=False)
                if validating:
                    row |= _validate(steps, state.params, on_mesh(trainable.validation_batches(plan)))
                    log.info("Step %d: validation loss %.4f", step, row["validation_loss"])
                    if not math.isfinite(row["validation_loss"]) or window.skipped_in_a_row >= step:
                        raise not_finite(step)
                metrics_log.write(step, row)
                checkpoints.raise_if_failed()
                if validating:
                    metrics_log.flush()
                    checkpoints.save(saved := step, state, trainable.validation_loss(row))
                window.restart_clock()
            if interruption.poll() or (validating and has_stalled()):
                break
        if saved != step:
            metrics_log.flush()
            checkpoints.save(step, state, None)
        checkpoints.finish_saving()
        if signal := interruption.agreed():
            raise Stopped(f"saved step {step} in {folder}; the same command goes on from there", signal)


def _validate(steps: Steps, params: Any, batches: Iterable[Any]) -> dict[str, float]:
    terms = [steps.validate(params, batch) for batch in batches]
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *terms)
    return {f"validation_{name}": float(value) for name, value in summarise(joined).items()}


def _profiled(batches: Iterator[Any], count: int, folder: files.Path) -> Any:
    """Traces a few steps, once the first have paid for compiling."""
    trace = folder / run_folder.PROFILE
    yield from itertools.islice(batches, min(STEPS_BEFORE_PROFILE, count - 1))
    with jax.profiler.trace(str(files.on_disk(trace))):
        yield from itertools.islice(batches, PROFILED_STEPS)
    files.upload(trace)
    log.info("Wrote a trace to %s", trace)
    yield from batches
