"""Writes blinded sheets for people to rate a comparison's outputs, and scores the filled ones."""

import argparse
import json
import logging
from collections.abc import Mapping

from input_pipeline.records import read_records
from nlg_cli import compare, outputs, papers
from nlg_jax import files
from nlg_jax.errors import UsageError
from nlg_jax.files import to_path

log = logging.getLogger(__name__)

KEY, SHEETS = "key.json", "sheets"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    sheets = actions.add_parser("sheets", help="write a sheet for each rater, and a key to keep from them")
    sheets.add_argument("--workdir", required=True, type=to_path, help="the folder of a comparison")
    sheets.add_argument("--output", required=True, type=to_path, help="a new folder")
    sheets.add_argument("--systems", help="by commas (default: all)")
    sheets.add_argument("--samples", type=int, help="inputs to rate (default: as many as in the paper)")
    sheets.add_argument("--raters", type=int, default=3, help="(default: 3)")
    sheets.add_argument("--seed", type=int, default=0, help="chooses the samples and their order")
    score = actions.add_parser("score", help="give means, top-1 shares and Krippendorff's alpha")
    score.add_argument("--key", required=True, type=to_path, help=f"the {KEY} that came with the sheets")
    score.add_argument("--input", required=True, nargs="+", type=to_path, help="the filled sheets")
    score.add_argument("--output", type=to_path, help="a JSON file for the scores, which are also printed")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if overrides:
        raise UsageError(f"ratings has no settings, but got {', '.join(overrides)}")
    (_sheets if arguments.action == "sheets" else _score)(arguments)


def _sheets(arguments: argparse.Namespace) -> None:
    from nlg_jax.evaluation import ratings

    folder, output = arguments.workdir, arguments.output
    if not (folder / compare.CONTENTS).exists():
        raise UsageError(f"{folder} is not a finished comparison; run compare first")
    if files.children(output):
        raise UsageError(f"{output} is not empty, and may hold ratings; give a new folder")
    contents = files.read_json(folder / compare.CONTENTS)
    systems = compare.items(arguments.systems) or contents["systems"]
    if unknown := [system for system in systems if system not in contents["systems"]]:
        raise UsageError(f"{folder} has no system {unknown[0]}; it has {', '.join(contents['systems'])}")
    style = papers.module(contents["paper"], "scores").presentation(contents["task"])
    samples = style.rated_samples if arguments.samples is None else arguments.samples
    if min(samples, arguments.raters) < 1 or arguments.seed < 0:
        raise UsageError("--samples and --raters must be at least 1, and --seed at least 0")

    predictions = {
        name: files.read_json_lines(folder / compare.PREDICTIONS / f"{name}.jsonl") for name in systems
    }
    sheets, key = ratings.make_sheets(predictions, style, samples, arguments.raters, arguments.seed)
    files.write_json(output / KEY, key)
    files.write_text(output / SHEETS / "guide.txt", ratings.guide(style))
    for number, sheet in enumerate(sheets, 1):
        files.write_text(output / SHEETS / f"rater_{number}.csv", sheet)
    log.info("Hand out the files in %s, and keep %s to yourself", output / SHEETS, output / KEY)


def _score(arguments: argparse.Namespace) -> None:
    from nlg_jax.evaluation import ratings

    for source in (arguments.key, *arguments.input):
        output = arguments.output and outputs.checked(arguments.output, source)
    try:
        stored = files.read_json(arguments.key)
        key = {part: stored[part] for part in ("criteria", "systems", "items")}
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{arguments.key} is not a key that `ratings sheets` wrote") from None
    if len(set(map(files.resolved, arguments.input))) < len(arguments.input):
        raise UsageError("a sheet is given twice, which would count as two raters who agree")
    columns = [*key["criteria"], ratings.BEST]
    sheets = {
        str(p): read_records(files.local_copy(p), [ratings.ITEM], columns, prose_is_unused=True)
        for p in arguments.input
    }
    scores = ratings.score(sheets, key)
    if output:
        files.write_json(output, scores)
    print(json.dumps(scores, indent=2))
