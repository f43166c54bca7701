"""Puts WordNet, which METEOR needs, where NLTK looks for it inside this Python environment."""

import gzip
import logging
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nltk

logger = logging.getLogger(__name__)

DEBIAN_PACKAGES = ("wordnet-base", "wordnet-sense-index")
PART_OF_SPEECH_NUMBERS = {"noun": 1, "verb": 2, "adj": 3, "adv": 4}


def install_wordnet(nltk_data: Path) -> None:
    corpora = nltk_data / "corpora"
    if (corpora / "wordnet").is_dir() or (corpora / "wordnet.zip").is_file():
        return
    if not nltk.download("wordnet", download_dir=str(nltk_data), quiet=True):
        logger.info("NLTK's downloader failed, as it does behind a package mirror. Trying Debian's packages.")
        with tempfile.TemporaryDirectory() as folder:
            copy_for_nltk(unpack_debian_packages(Path(folder)), corpora / "wordnet")
    logger.info("WordNet is in %s", corpora)


def unpack_debian_packages(folder: Path) -> Path:
    """Returns the packages' usr/share. apt keeps its lists and cache in `folder`, so it needs no root."""
    (folder / "lists/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    run([*apt, "update"], folder)
    run([*apt, "download", *DEBIAN_PACKAGES], folder)
    for package in folder.glob("*.deb"):
        run(["dpkg", "-x", package.name, "."], folder)
    return folder / "usr/share"


def run(command: list[str], folder: Path) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)


def copy_for_nltk(share: Path, destination: Path) -> None:
    partial = destination.with_name(f".{destination.name}.partial")  # half a copy must not pass for WordNet
    shutil.copytree(share / "wordnet", partial, dirs_exist_ok=True)
    shutil.copy(share / "doc/wordnet-base/copyright", partial / "LICENSE")
    manual_page = gzip.decompress((share / "man/man5/lexnames.5WN.gz").read_bytes()).decode()
    (partial / "lexnames").write_text(lexnames_from(manual_page))
    # NLTK refuses anything that a group may write to.
    for path in (destination.parents[1], destination.parent, partial, *partial.iterdir()):
        path.chmod(0o755 if path.is_dir() else 0o644)
    partial.rename(destination)


def lexnames_from(manual_page: str) -> str:
    """NLTK wants the `lexnames` file, which Debian ships only as a table in its manual page."""
    rows = re.findall(r"^(\d\d)\t(\w+)\.(\w+)", manual_page, re.MULTILINE)
    return "".join(f"{index}\t{part}.{name}\t{PART_OF_SPEECH_NUMBERS[part]}\n" for index, part, name in rows)


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        install_wordnet(Path(sys.prefix) / "nltk_data")
    except subprocess.CalledProcessError as error:
        sys.exit(f"Could not install WordNet: {error.cmd[0]} failed.\n{error.stderr}")
    except OSError as error:
        sys.exit(f"Could not install WordNet: {error}")


if __name__ == "__main__":
    main()
