"""TransSent (Wu et al., 2019): a clause and a discourse marker give the next clause."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from transsent_jax.writer import Writer


def load(folder: str | os.PathLike[str], **decode: Any) -> "Writer":
    """Opens a run at its best checkpoints. Keywords replace its `decode.*` settings, as in `top_k=10`."""
    from transsent_jax import task  # imports JAX, which reading a config does not need

    return task.load(folder, {f"decode.{key}": value for key, value in decode.items()})
