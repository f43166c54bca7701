"""What the train loop asks of a model."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.typing import ArrayLike


class Term(NamedTuple):
    """One term of a loss, worth `weight * total / size`.

    Totals and sizes are summed over shards before dividing, so the loss does not depend on the mesh.
    """

    total: Array
    size: Array
    weight: ArrayLike = 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Measure:
    """A figure that is only logged: `finish(total / size)`, with both summed over shards as in a `Term`."""

    total: Array
    size: Array
    finish: Callable[[Array], Array] = dataclasses.field(default=jnp.asarray, metadata={"static": True})


Terms = dict[str, Term | Measure]
# (model, one shard of a batch, a dropout key or None in validation) -> terms by name
Loss = Callable[[Any, Any, Array | None], Terms]


class Plan(NamedTuple):
    """How much to train on, and how batches are divided."""

    steps: int
    batch_size: int
    shards: int
    own_shards: Sequence[int] | None = None  # those that this host builds; by default, all


class Trainable(Protocol):
    """A batch is a pytree whose arrays all start with the shard axis."""

    patience: int = 0  # if set, training ends once this many validations in a row bring no new best

    @property
    def train_size(self) -> int: ...

    def build(self) -> nnx.Module:
        """The model as it is before the first step."""

    def loss(self, model: Any, batch: Any, key: Array | None) -> Terms: ...

    def is_new(self, parameter: str) -> bool:
        """Whether the weight at this dotted path has most to learn, and so takes `train.new_layer_boost`."""

    def validation_loss(self, validation: Mapping[str, float]) -> float:
        """The figure by whose lowest value the best checkpoint is chosen."""
        return validation["validation_loss"]

    def train_batches(self, plan: Plan, start: int) -> Iterator[Any]:
        """The batches of steps `start` and later. Each depends on the seed and its step alone."""

    def validation_batches(self, plan: Plan) -> Iterator[Any]: ...
