"""Installs spaCy's English parser into this Python's environment. Only raw text needs it."""

import importlib.util
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

MODEL = "en_core_web_sm"


def install_with_spacy() -> bool:
    return (
        subprocess.run([sys.executable, "-m", "spacy", "download", MODEL], capture_output=True).returncode
        == 0
    )


def install_from_conda_forge() -> bool:
    """For networks that reach a package mirror but not spaCy's own releases."""
    if not shutil.which("micromamba"):
        return False
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "environment")
        create = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--prefix", str(prefix)]
        if subprocess.run([*create, "--channel", "conda-forge", f"spacy-model-{MODEL}>=3.8"]).returncode:
            return False
        metadata = next(prefix.glob(f"**/{MODEL}-*.dist-info"))
        # The package itself comes last, so that a copy cut short does not look installed.
        for folder in (metadata, metadata.with_name(MODEL)):
            destination = Path(sysconfig.get_path("purelib"), folder.name)
            partial = destination.with_name(f".{folder.name}.partial")
            shutil.copytree(folder, partial, dirs_exist_ok=True)
            shutil.rmtree(destination, ignore_errors=True)
            partial.rename(destination)
    return True


def main() -> None:
    if importlib.util.find_spec(MODEL) or install_with_spacy() or install_from_conda_forge():
        return
    sys.exit(
        f"Could not install {MODEL}. Run `{sys.executable} -m spacy download {MODEL}` to see why, "
        "or put micromamba on PATH so that conda-forge's package can be used."
    )


if __name__ == "__main__":
    main()
