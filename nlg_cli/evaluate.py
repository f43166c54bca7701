"""Scores a predictions file from any system. Rows need prediction and target, and may have keyphrases."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path

from input_pipeline.records import read_records
from nlg_cli import outputs
from nlg_jax import files
from nlg_jax.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", required=True, type=Path, help="the predictions")
    parser.add_argument("--output", type=Path, help="a JSON file for the scores, which are also printed")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if overrides:
        raise UsageError(f"evaluate has no settings, but got {', '.join(overrides)}")
    output = arguments.output and outputs.checked(arguments.output, arguments.input)
    rows = read_records(arguments.input, required=["prediction", "target"], optional=["keyphrases"])

    from nlg_jax.evaluation.text_metrics import warn_if_no_wordnet
    from planet_jax.scores import score

    warn_if_no_wordnet()
    scores = score(rows)
    if output:
        files.write_json(output, scores)
    print(json.dumps(scores, indent=2))
