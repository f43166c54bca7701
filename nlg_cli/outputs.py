"""Checks an --output path before any work is done for it."""

import os

from nlg_jax import files, run_folder
from nlg_jax.errors import UsageError
from nlg_jax.files import Path


def checked(output: Path, source: Path | None) -> Path:
    """The file to write, with links followed and its folder made."""
    target = files.resolved(output)
    if target.is_dir() or (os.path.exists(target) and not os.path.isfile(target)):
        raise UsageError(f"the output {output} is a folder, a pipe or a device; name an ordinary file")
    if source and files.resolved(source) == target:
        raise UsageError(f"the output {output} is also the input; name another file")
    if run_folder.owns(target):
        raise UsageError(f"the output {output} is one of a run's own files; name another file")
    files.on_disk(target).parent.mkdir(parents=True, exist_ok=True)
    return target
