"""The jitted train and validation steps."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.sharding import Mesh

from nlg_jax.training.mesh import by_shard, replicated
from nlg_jax.training.trainable import Loss, Term, Terms


class TrainState(NamedTuple):
    params: Any  # nested dicts of arrays
    optimiser: optax.OptState


def parameters(model: nnx.Module) -> dict[str, Any]:
    return nnx.to_pure_dict(nnx.state(model))


def summarise(terms: Terms) -> dict[str, Array]:
    """`loss`, each `<term>_loss` and each measure, from terms with a leading axis of shards or batches."""
    metrics = {"loss": jnp.zeros(())}
    for name, term in terms.items():
        mean = term.total.sum(axis=0) / jnp.maximum(term.size.sum(), 1)
        if isinstance(term, Term):
            metrics["loss"] += jnp.mean(term.weight) * mean
            metrics[f"{name}_loss"] = mean
        else:
            metrics[name] = term.finish(mean)
    return metrics


class Steps:
    """Compiles once for each shape of batch."""

    def __init__(
        self, graph: nnx.GraphDef, loss: Loss, optimiser: optax.GradientTransformation, mesh: Mesh, seed: int
    ) -> None:
        self._graph, self._loss, self._optimiser, self._seed = graph, loss, optimiser, seed
        self._shards, whole, split = mesh.size, replicated(mesh), by_shard(mesh)
        self.start = jax.jit(self._start, out_shardings=whole, donate_argnums=0)
        self.train = jax.jit(
            self._train, in_shardings=(whole, split, whole), out_shardings=whole, donate_argnums=0
        )
        self.validate = jax.jit(self._terms, in_shardings=(whole, split), out_shardings=whole)

    def _start(self, params: Any) -> TrainState:
        return TrainState(params, self._optimiser.init(params))

    def _terms(self, params: Any, batch: Any, keys: Array | None = None) -> Terms:
        return jax.vmap(lambda shard, key: self._loss(nnx.merge(self._graph, params), shard, key))(
            batch, keys
        )

    def _train(self, state: TrainState, batch: Any, step: Array) -> tuple[TrainState, dict[str, Array]]:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(self._seed), step), self._shards)

        def objective(params: Any) -> tuple[Array, dict[str, Array]]:
            metrics = summarise(self._terms(params, batch, keys))
            return metrics["loss"], metrics

        gradients, metrics = jax.grad(objective, has_aux=True)(state.params)
        updates, optimiser = self._optimiser.update(gradients, state.optimiser, state.params)
        state = TrainState(optax.apply_updates(state.params, updates), optimiser)
        return state, metrics | {"gradient_norm": optax.tree.norm(gradients)}
