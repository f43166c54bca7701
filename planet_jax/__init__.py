"""PLANET (Hu et al., 2022): BART that plans each sentence before it writes it."""

import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from planet_jax.texts import TextWriter


def load(folder: str | os.PathLike[str], **decode: Any) -> "TextWriter":
    """Opens a run at its best checkpoint. Keywords replace its `decode.*` settings, as in `top_k=1`."""
    from planet_jax import task  # imports JAX, which reading a config does not need

    return task.load(folder, {f"decode.{key}": value for key, value in decode.items()})
