"""The train loop: steps, logs, validation and checkpoints, from wherever the last run stopped."""

import contextlib
import logging
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from ml_collections import ConfigDict
from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from nlg_jax.errors import UsageError
from nlg_jax.training import checkpoints
from nlg_jax.training.mesh import make_mesh, replicated
from nlg_jax.training.metrics_log import MetricsLog
from nlg_jax.training.optimiser import make_optimiser, make_schedule
from nlg_jax.training.step import Steps, TrainState, parameters, summarise
from nlg_jax.training.trainable import Plan, Trainable

log = logging.getLogger(__name__)

MAX_STEPS_BETWEEN_CHECKPOINTS = 1000


def train(trainable: Trainable, config: ConfigDict, folder: Path) -> None:
    """Trains under `config.seed`, `config.train` and `config.mesh`. Does nothing if `folder` is finished."""
    settings = config.train
    mesh = make_mesh(config.mesh.data, settings.batch_size)
    total = settings.max_steps or math.ceil(settings.epochs * trainable.train_size / settings.batch_size)
    epoch = math.ceil(trainable.train_size / settings.batch_size)
    checkpoint_every = settings.checkpoint_every or min(epoch, MAX_STEPS_BETWEEN_CHECKPOINTS)
    plan = Plan(total, settings.batch_size, mesh.size)
    with checkpoints.open_checkpoints(folder) as manager:
        start = manager.latest_step() or 0
        if start >= total:
            return
        log.info(
            "Training from step %d to %d on %d × %s", start, total, mesh.size, jax.devices()[0].device_kind
        )
        batches = trainable.train_batches(plan, start)
        schedule = make_schedule(settings.learning_rate, settings.warmup_steps, total)
        optimiser = make_optimiser(
            schedule, settings.weight_decay, trainable.is_new, settings.new_layer_boost
        )
        model = trainable.build()
        steps = Steps(nnx.graphdef(model), trainable.loss, optimiser, mesh, config.seed)
        params = parameters(model)
        del model
        if start:
            like = jax.eval_shape(steps.start, params)._asdict()
            state = TrainState(**checkpoints.restore(manager, start, replicated(mesh), **like))
        else:
            if settings.start_from:
                params = checkpoints.best_parameters(
                    Path(settings.start_from).expanduser(), params, replicated(mesh), growing=True
                )
            state = steps.start(params)
        del params

        with (
            contextlib.closing(MetricsLog(folder, start)) as metrics_log,
            tqdm(desc="train", initial=start, total=total, unit="step", smoothing=0.2) as progress,
            logging_redirect_tqdm(),
        ):
            window, began = [], time.perf_counter()
            for step, batch in enumerate(batches, start + 1):
                state, metrics = steps.train(state, batch, np.int32(step))
                window.append(metrics)
                jax.block_until_ready(window[-2:-1])  # a step late, so that the device never waits
                progress.update()
                saving = step % checkpoint_every == 0 or step == total
                if not saving and step % settings.log_every:
                    continue
                row = _mean(window)
                row["examples_per_second"] = len(window) * plan.batch_size / (time.perf_counter() - began)
                row["learning_rate"] = float(schedule(step - 1))
                progress.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
                if saving:
                    row |= _validate(steps, state.params, trainable.validation_batches(plan))
                    log.info("Step %d: validation loss %.4f", step, row["validation_loss"])
                if not all(map(math.isfinite, row.values())):
                    raise UsageError(
                        f"the loss is not finite at step {step}; try a lower train.learning_rate "
                        "in another --workdir"
                    )
                metrics_log.write(step, row)
                if saving:
                    checkpoints.save(manager, step, state, row["validation_loss"])
                window, began = [], time.perf_counter()


def _mean(window: Sequence[Mapping[str, jax.Array]]) -> dict[str, float]:
    rows = jax.device_get(window)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _validate(steps: Steps, params: Any, batches: Iterable[Any]) -> dict[str, float]:
    terms = [steps.validate(params, batch) for batch in batches]
    joined = jax.tree.map(lambda *parts: np.concatenate(parts), *terms)
    return {f"validation_{name}": float(value) for name, value in summarise(joined).items()}
