"""Turns a corpus into {train,validation,test}.jsonl, a TFDS data set and a data card.

Data settings are changed with --config.data.KEY=VALUE, as in --config.data.max_words=20.
"""

import argparse
import logging
import pathlib
from collections.abc import Mapping

from nlg_cli import config_files
from nlg_jax import files
from nlg_jax.errors import UsageError
from nlg_jax.files import to_path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=config_files.HELP)
    parser.add_argument("--input", help="a file, a folder, a URL or tfds:NAME; by default, data.path")
    parser.add_argument("--output", required=True, type=to_path, help="a new or empty folder")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if unused := [key for key in overrides if not key.startswith("data.")]:
        raise UsageError(f"prepare takes data settings only, but got {', '.join(unused)}")
    if arguments.input and "data.path" in overrides:
        raise UsageError("give --input or --config.data.path, not both")
    settings = config_files.load_config(arguments.config, overrides, "data.").data.to_dict()
    settings["path"] = arguments.input or settings["path"]
    if not settings["path"]:
        raise UsageError("prepare needs --input")

    output = arguments.output
    if files.in_bucket(output) and output.exists():
        raise UsageError(f"{output}: already exists, and is not overwritten. Give a new folder")

    from input_pipeline import dataset
    from nlg_cli import data

    dataset.write_dataset(data.with_local_path(settings), pathlib.Path(files.on_disk(output)))
    files.upload(output, last=dataset.CARD_FILE)
    log.info("Wrote %s", arguments.output)
