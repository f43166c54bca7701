"""Turns a corpus into {train,validation,test}.jsonl, a TFDS data set and a data card.

Data settings are changed with --config.data.KEY=VALUE, as in --config.data.max_words=20.
"""

import argparse
import logging
from collections.abc import Mapping
from pathlib import Path

from nlg_cli import config_files
from nlg_jax.errors import UsageError

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=config_files.HELP)
    parser.add_argument("--input", help="a file, a folder, a URL or tfds:NAME; by default, data.path")
    parser.add_argument("--output", required=True, type=Path, help="a new or empty folder")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if unused := [key for key in overrides if not key.startswith("data.")]:
        raise UsageError(f"prepare takes data settings only, but got {', '.join(unused)}")
    if arguments.input and "data.path" in overrides:
        raise UsageError("give --input or --config.data.path, not both")
    settings = config_files.load_config(arguments.config, overrides, "data.").data.to_dict()
    settings["path"] = arguments.input or settings["path"]
    if not settings["path"]:
        raise UsageError("prepare needs --input")

    from input_pipeline.dataset import write_dataset

    write_dataset(settings, arguments.output.expanduser())
    log.info("Wrote %s", arguments.output)
