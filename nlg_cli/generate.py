"""Writes texts with a trained run, for a file of records or for one input.

--config.seed, --config.model.dtype and any --config.decode.KEY=VALUE replace the run's own settings.
"""

import argparse
import json
import logging
from collections.abc import Mapping
from typing import Any

from input_pipeline.readers.cells import split_outline
from input_pipeline.records import read_records
from nlg_cli import cluster, outputs, papers, runtime
from nlg_jax import files, hosts, run_folder, settings
from nlg_jax.errors import UsageError
from nlg_jax.files import to_path

log = logging.getLogger(__name__)

# The options that each task takes in place of --input, and the fields of its records.
OPTIONS = {
    "planet": ("statement", "keyphrase", "sentence", "prefix"),
    "transfer": ("head", "marker"),
    "free_text": ("head", "marker", "count"),
    "dialogue": ("head", "marker", "context"),
}
FIELDS = {
    "planet": (["statement"], ["keyphrases", "outline", "prefix", "id", "target"]),
    "transfer": (["head", "marker"], ["id", "tail"]),
    "free_text": ([], ["head", "marker", "id", "tail"]),
    "dialogue": (["marker"], ["context", "head", "id", "tail"]),
}
MAX_COUNT = 1_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, help="a trained run, an export, or an export's hub name")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--input", type=to_path, help="a file of records")
    source.add_argument("--statement", help="PLANET: one statement or title")
    source.add_argument("--head", help="TransSent: one clause to go on from")
    source.add_argument("--context", action="append", help="dialogue: an earlier turn; repeat, oldest first")
    source.add_argument("--count", type=int, help="free text: how many sentences to write")
    parser.add_argument("--keyphrase", action="append", help="goes with --statement; repeat for more")
    parser.add_argument(
        "--sentence", action="append", help="the outline: one sentence's phrases, parted by ; or ,"
    )
    parser.add_argument("--prefix", help="opening sentences to go on from")
    parser.add_argument(
        "--marker",
        action="append",
        help="TransSent: the word that joins the clauses, or auto; repeat for more",
    )
    parser.add_argument("--output", type=to_path, help="where the predictions go (default: print them)")
    cluster.add_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if fixed := [
        key for key in overrides if key not in ("seed", "model.dtype") and not key.startswith("decode.")
    ]:
        raise UsageError(f"generate can change only seed, model.dtype and decode.*, not {', '.join(fixed)}")
    folder = run_folder.locate(arguments.workdir)
    config = run_folder.read_config(folder, defaults=papers.defaults(run_folder.read_config(folder).paper))
    settings.update(config, {"decode.repeats": 1, **overrides})
    paths = [
        arguments.output
        and outputs.checked(run_folder.decode_path(arguments.output, decode), arguments.input)
        for decode in range(config.decode.repeats)
    ]
    records = _records(arguments, config.get("task", config.paper))

    cluster.join(arguments, overrides)
    task = papers.module(config.paper, "task")
    runtime.set_up_jax()
    writer = task.load(folder, overrides)
    for decode, path in enumerate(paths):
        rows = writer.predict(records, decode)
        if not hosts.is_leader():
            continue
        if path:
            files.write_json_lines(path, rows)
        else:
            for row in rows:
                print(json.dumps(row, ensure_ascii=False) if arguments.input else _shown(row))


def _shown(row: Mapping[str, Any]) -> str:
    """What is said about a text goes to the log, so that the output is the text alone."""
    for key in ("suggested_keyphrases", "missing_keyphrases"):
        if row.get(key):
            log.info("%s: %s", key.replace("_", " ").capitalize(), "; ".join(row[key]))
    return row.get("sentence", row["prediction"])


def _records(arguments: argparse.Namespace, task: str) -> list[dict[str, Any]]:
    names = dict.fromkeys(name for options in OPTIONS.values() for name in options)
    given = {name: value for name in names if (value := getattr(arguments, name)) is not None}
    usage = f"a {task} run takes --input, or {', '.join(f'--{name}' for name in OPTIONS[task])}"
    if arguments.input and given:
        raise UsageError(f"--{next(iter(given))} does not go with --input, whose records have their own")
    if arguments.input:
        return read_records(files.local_copy(arguments.input), *FIELDS[task])
    if given.keys() - set(OPTIONS[task]) or (
        task != "free_text" and not given.keys() & {"statement", "head", "context"}
    ):
        raise UsageError(usage)
    if task == "planet":
        outline = split_outline(given.pop("sentence", []))
        phrases = given.pop("keyphrase", [])
        return [given | {"keyphrases": phrases} | ({"outline": outline} if outline else {})]
    if "marker" in given:
        given["marker"] = ", ".join(given["marker"])
    if not 1 <= (count := given.pop("count", 1)) <= MAX_COUNT:
        raise UsageError(f"--count must be from 1 to {MAX_COUNT:,}")
    return [given] * count
