"""Writes texts with a trained run, for a file of records or for one statement.

--config.seed=N and any --config.decode.KEY=VALUE replace the run's own settings.
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipeline.records import read_records
from nlg_cli import outputs, runtime
from nlg_jax import files, run_folder, settings
from nlg_jax.errors import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, type=Path, help="the folder of a trained run")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", type=Path, help="records with a statement and keyphrases")
    source.add_argument("--statement", help="one statement or title")
    parser.add_argument(
        "--keyphrase", action="append", default=[], help="goes with --statement; repeat for more"
    )
    parser.add_argument("--output", type=Path, help="where the predictions go (default: print them)")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if fixed := [key for key in overrides if key != "seed" and not key.startswith("decode.")]:
        raise UsageError(f"generate can change only seed and decode.*, not {', '.join(fixed)}")
    if arguments.input and arguments.keyphrase:
        raise UsageError(
            "--keyphrase goes with --statement; with --input, each record has its own keyphrases"
        )
    folder = arguments.workdir.expanduser()
    config = run_folder.read_config(folder)
    settings.update(config, {"decode.repeats": 1, **overrides})
    paths = [
        arguments.output
        and outputs.checked(run_folder.decode_path(arguments.output, decode), arguments.input)
        for decode in range(config.decode.repeats)
    ]
    records: list[dict[str, Any]] = [{"statement": arguments.statement, "keyphrases": arguments.keyphrase}]
    if arguments.input:
        records = read_records(
            arguments.input, required=["statement"], optional=["keyphrases", "id", "target"]
        )

    from planet_jax import task

    runtime.set_up_jax()
    writer = task.load(folder, overrides)
    for decode, path in enumerate(paths):
        rows = writer.predict(records, decode)
        if path:
            files.write_json_lines(path, rows)
        else:
            for row in rows:
                print(json.dumps(row, ensure_ascii=False) if arguments.input else row["prediction"])
