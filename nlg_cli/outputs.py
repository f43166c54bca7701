"""Checks an --output path before any work is done for it."""

from pathlib import Path

from nlg_jax import run_folder
from nlg_jax.errors import UsageError


def checked(output: Path | None, source: Path | None) -> Path | None:
    if output is None:
        return None
    output = output.expanduser()
    if output.is_dir():
        raise UsageError(f"--output={output} is a folder; name a file")
    if output.exists() and source and source.expanduser().resolve() == output.resolve():
        raise UsageError(f"--output={output} is also the input; name another file")
    if output.exists() and run_folder.owns(output):
        raise UsageError(f"--output={output} is one of a run's own files; name another file")
    output.parent.mkdir(parents=True, exist_ok=True)
    return output
