"""Scores a predictions file from any system.

Rows have prediction, and either target (and maybe keyphrases) or head and marker.
"""

import argparse
import json
import pathlib
from collections.abc import Mapping

from input_pipeline.records import Record, read_records
from nlg_cli import cluster, outputs, papers, runtime
from nlg_jax import files, hosts, run_folder
from nlg_jax.errors import UsageError, check_text
from nlg_jax.files import to_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", required=True, type=to_path, help="the predictions")
    parser.add_argument("--output", type=to_path, help="a JSON file for the scores, which are also printed")
    parser.add_argument("--workdir", type=to_path, help="a run whose judges add their scores")
    cluster.add_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if overrides:
        raise UsageError(f"evaluate has no settings, but got {', '.join(overrides)}")
    output = arguments.output and outputs.checked(arguments.output, arguments.input)
    folder = arguments.workdir
    config = folder and run_folder.read_config(folder)
    if folder and run_folder.is_export(folder):
        raise UsageError(f"{folder} is an export, which holds no judge; give its run as --workdir")
    paper, rows = _read(files.local_copy(arguments.input), config and config.paper)

    scoring = papers.module(paper, "scores")
    cluster.join(arguments, overrides)
    if config:
        runtime.set_up_jax()
    scoring.announce_gaps(config)
    scores = scoring.score_file(rows, folder, config)
    if not hosts.is_leader():
        return
    if output:
        files.write_json(output, scores)
    print(json.dumps(scores, indent=2))


def _read(path: pathlib.Path, paper: str | None) -> tuple[str, list[Record]]:
    if paper is None:
        fields = read_records(path, required=["prediction"], optional=["head", "target"])[0]
        paper = (
            "transsent" if fields.keys() & {"head", "generated_head"} and "target" not in fields else "planet"
        )
    if paper == "planet":
        return paper, read_records(
            path, required=["prediction", "target"], optional=["keyphrases", "suggested_keyphrases"]
        )
    rows = read_records(path, required=["prediction"], optional=["head", "marker", "tail"])
    for number, row in enumerate(rows, 1):
        for part in ("head", "marker"):
            check_text(row.get(f"generated_{part}", row.get(part)), f"{path}, record {number}: the {part}")
    return paper, rows
