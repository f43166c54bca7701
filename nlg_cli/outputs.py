"""Checks an --output path before any work is done for it."""

from pathlib import Path

from nlg_jax import run_folder
from nlg_jax.errors import UsageError


def checked(output: Path, source: Path | None) -> Path:
    """The file to write, with links followed and its folder made."""
    target = output.expanduser().resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"the output {output} is a folder, a pipe or a device; name an ordinary file")
    if source and source.expanduser().resolve() == target:
        raise UsageError(f"the output {output} is also the input; name another file")
    if run_folder.owns(target):
        raise UsageError(f"the output {output} is one of a run's own files; name another file")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
