"""AdamW with clipping, a linear warm-up and a linear decay."""

import logging
from collections.abc import Callable

import jax
import optax

from nlg_jax.training.mesh import dotted

log = logging.getLogger(__name__)

DEFAULT_WARMUP_STEPS = 500
MAX_GRADIENT_NORM = 1.0


def make_schedule(peak: float, warmup_steps: int | None, steps: int) -> optax.Schedule:
    """Counts from 0. Neither the first step nor the last has a rate of zero."""
    warmup = min(DEFAULT_WARMUP_STEPS, steps // 10) if warmup_steps is None else warmup_steps
    if warmup >= steps:
        log.warning("train.warmup_steps=%d outlasts the run, so the learning rate never peaks", warmup)
    rise = optax.linear_schedule(peak / (warmup + 1), peak, warmup)
    return optax.join_schedules([rise, optax.linear_schedule(peak, 0.0, steps - warmup)], [warmup])


def make_optimiser(
    schedule: optax.ScalarOrSchedule,
    weight_decay: float,
    is_new: Callable[[str], bool],
    new_layer_boost: float,
) -> optax.GradientTransformation:
    def matrices(params: optax.Params) -> optax.Params:
        return jax.tree.map(lambda weight: weight.ndim > 1, params)

    def boost(updates: optax.Updates, _: optax.Params | None) -> optax.Updates:
        def scale(path: jax.tree_util.KeyPath, update: jax.Array) -> jax.Array:
            return update * new_layer_boost if is_new(dotted(path)) else update

        return jax.tree.map_with_path(scale, updates)

    return optax.chain(
        optax.clip_by_global_norm(MAX_GRADIENT_NORM),
        optax.adamw(schedule, weight_decay=weight_decay, mask=matrices),
        optax.stateless(boost),
    )
