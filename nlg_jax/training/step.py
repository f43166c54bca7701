"""The jitted train and validation steps."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array
from jax.sharding import AbstractMesh, Mesh

from nlg_jax.backbones.matmul import on_cpu
from nlg_jax.training.mesh import BATCH_AXES, batch_shards, by_shard, distribute, replicated, shardings
from nlg_jax.training.trainable import Loss, Term, Terms

# A CPU's default order of operations is no faster, and needs a third more scratch memory.
LEAST_MEMORY = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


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
    """Compiles once for each shape of batch. A device works on `accumulate` of its shards, one at a time."""

    def __init__(
        self,
        model: nnx.Module,
        loss: Loss,
        optimiser: optax.GradientTransformation,
        mesh: Mesh | AbstractMesh,
        seed: int,
        accumulate: int = 1,
    ) -> None:
        """Of `model`, only the structure and the shapes are kept."""
        self._graph, self._loss, self._optimiser, self._seed = nnx.graphdef(model), loss, optimiser, seed
        self._mesh, self._accumulate, self.shards = mesh, accumulate, batch_shards(mesh) * accumulate
        shapes = jax.eval_shape(self._start, parameters(model))
        self._placed, whole, split = shardings(shapes, mesh), replicated(mesh), by_shard(mesh)
        self.abstract_state = jax.tree.map(
            lambda x, place: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), shapes, self._placed
        )
        self.train = jax.jit(
            self._train,
            in_shardings=(self._placed, split, whole),
            out_shardings=(self._placed, whole),
            donate_argnums=0,
            compiler_options=LEAST_MEMORY if on_cpu() else None,
        )
        self.validate = jax.jit(
            self._validate, in_shardings=(self._placed.params, split), out_shardings=whole
        )

    def start(self, params: Any) -> TrainState:
        start = jax.jit(self._start, out_shardings=self._placed, donate_argnums=0)
        return start(distribute(params, self._placed.params))

    def _start(self, params: Any) -> TrainState:
        return TrainState(params, self._optimiser.init(params))

    def _terms(self, params: Any, batch: Any, keys: Array | None) -> Terms:
        # Each device gathers the weights that fsdp split, and keeps its own examples.
        params = jax.lax.with_sharding_constraint(params, shardings(params, self._mesh, ("tensor",)))

        def of_shard(shard: Any, key: Array | None) -> Terms:
            return self._loss(nnx.merge(self._graph, params), shard, key)

        return jax.vmap(of_shard, spmd_axis_name=BATCH_AXES)(batch, keys)

    def _in_turns(self, tree: Any) -> Any:
        """[shards, ...] -> [accumulate, devices, ...], with each shard staying on its device."""
        turns = self._accumulate
        return jax.tree.map(lambda x: x.reshape(len(x) // turns, turns, *x.shape[1:]).swapaxes(0, 1), tree)

    def _validate(self, params: Any, batch: Any) -> Terms:
        return _flatten(jax.lax.map(lambda turn: self._terms(params, turn, None), self._in_turns(batch)))

    def _gradients(self, params: Any, batch: Any, keys: Array) -> tuple[Any, Terms]:
        # Sizes follow from the batch alone, so the compiler drops the model from this pass.
        sizes = self._terms(params, batch, keys) if self._accumulate > 1 else {}

        @functools.partial(jax.grad, has_aux=True)
        def gradients_of(params: Any, batch: Any, keys: Array) -> tuple[Array, Terms]:
            terms = self._terms(params, batch, keys)
            whole = {
                n: term._replace(size=sizes.get(n, term).size)
                for n, term in terms.items()
                if isinstance(term, Term)
            }
            return summarise({**whole})["loss"], terms

        def add_turn(total: Any, turn: tuple[Any, Array]) -> tuple[Any, Terms]:
            gradients, terms = gradients_of(params, *turn)
            total = jax.tree.map(jnp.add, total, gradients)
            return jax.lax.with_sharding_constraint(total, self._placed.params), terms

        if self._accumulate == 1:
            return gradients_of(params, batch, keys)
        total, terms = jax.lax.scan(add_turn, optax.tree.zeros_like(params), self._in_turns((batch, keys)))
        return total, _flatten(terms)

    def _train(self, state: TrainState, batch: Any, step: Array) -> tuple[TrainState, dict[str, Array]]:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(self._seed), step), self.shards)
        gradients, terms = self._gradients(state.params, batch, keys)
        gradients = jax.lax.with_sharding_constraint(gradients, self._placed.params)
        metrics = summarise(terms) | {"gradient_norm": optax.tree.norm(gradients)}

        def updated() -> TrainState:
            updates, optimiser = self._optimiser.update(gradients, state.optimiser, state.params)
            return TrainState(optax.apply_updates(state.params, updates), optimiser)

        is_finite = jnp.isfinite(metrics["loss"] + metrics["gradient_norm"])
        if on_cpu():  # where a select would copy the optimiser's state. On a GPU, a branch waits for the host
            return jax.lax.cond(is_finite, updated, lambda: state), metrics
        return optax.tree.where(is_finite, updated(), state), metrics


def _flatten(terms: Terms) -> Terms:
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), terms)
