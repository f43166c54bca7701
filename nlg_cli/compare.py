"""Trains, decodes and scores several systems on the same data and budget, and writes the papers' tables.

The same command again resumes. --config.KEY=VALUE changes a setting for all systems, except those that it
defines.
"""

import argparse
import contextlib
import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from input_pipeline.records import read_records
from nlg_cli import cluster, config_files, papers, train
from nlg_jax import files, hosts, run_folder
from nlg_jax.errors import UsageError
from nlg_jax.files import Path, to_path

log = logging.getLogger(__name__)

RUNS, PREDICTIONS, CONTENTS = "runs", "predictions", "contents.json"

Rows = Sequence[Mapping[str, Any]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, help="a config with any variants but a system: opinion:short"
    )
    parser.add_argument("--workdir", required=True, type=to_path, help="the comparison's folder")
    parser.add_argument(
        "--systems",
        help="by commas, as in planet,fullseq2seq+best; differences are from the first (default: all)",
    )
    parser.add_argument("--seeds", help="by commas (default: the config's seed)")
    parser.add_argument(
        "--predictions", action="append", default=[], metavar="NAME=FILE", help="another system's outputs"
    )
    train.add_shared_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    folder, configs = arguments.workdir, _configs(arguments, overrides)
    outside, first = _outside_files(arguments.predictions, configs), next(iter(configs.values()))[0]
    for donor in arguments.reuse:
        run_folder.read_config(donor)
    cluster.join(arguments, overrides)
    runs = {_run_folder(folder, name, config): config for name, each in configs.items() for config in each}

    with contextlib.ExitStack() as stack:
        hosts.on_leader(lambda: _check_free(folder, runs))
        hosts.on_leader(lambda: stack.enter_context(run_folder.locked(folder)))
        for config in runs.values():
            train.check_meshes(config)
        records = list(train.load_data(first, folder / run_folder.CACHE).splits[first.decode.split])
        predictions = {name: _aligned(path, records, first) for name, path in outside.items()}
        for number, (place, config) in enumerate(runs.items(), 1):
            log.info("Run %d of %d: %s", number, len(runs), place.name)
            donors = [other for other in files.children(folder / RUNS) if other != place] + arguments.reuse
            train.complete(config, place, donors, folder / run_folder.CACHE)
        _write(folder, configs, records, predictions)


def _configs(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> dict[str, list[ConfigDict]]:
    """Each system's config for each seed."""
    base = config_files.load_config(arguments.config, overrides)
    paper, (name, variants) = papers.module(base.paper, "config"), config_files.split(arguments.config)
    known = [system for system in paper.SYSTEMS if not paper.objection(system, base)]
    systems = items(arguments.systems) or known
    parts = {system: system.split("+") for system in systems}
    if unknown := [
        part for each in parts.values() for part in each if part not in paper.SYSTEMS | paper.DECODINGS
    ]:
        raise UsageError(f"{name} has no system {unknown[0]}; it has {', '.join([*known, *paper.DECODINGS])}")
    if arguments.seeds and "seed" in overrides:
        raise UsageError("give --seeds or --config.seed, not both")

    def config(system: str, seed: str) -> ConfigDict:
        # no_cl must never get a contrastive loss.
        defining = {key for part in parts[system] for key in paper.SYSTEMS.get(part, ())} - {"train.epochs"}
        shared = {key: value for key, value in overrides.items() if key not in defining}
        return config_files.load_config(
            f"{name}:{','.join(parts[system])},{variants}", shared | {"seed": seed}
        )

    seeds = items(arguments.seeds) or [str(base.seed)]
    return {system: [config(system, seed) for seed in seeds] for system in systems}


def items(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def _outside_files(options: Sequence[str], taken: Mapping[str, object]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for option in options:
        name, _, path = option.partition("=")
        if not path or not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", name, re.ASCII):
            raise UsageError(
                f"--predictions takes NAME=FILE, with a name of letters, digits and ._+-, not {option}"
            )
        if name.lower() in (other.lower() for other in (*taken, *found)):
            raise UsageError(f"two systems are called {name}")
        found[name] = to_path(path)
    return found


def _run_folder(folder: Path, name: str, config: ConfigDict) -> Path:
    return folder / RUNS / f"{name}-{config.seed}"


def _check_free(folder: Path, runs: Mapping[Path, ConfigDict]) -> None:
    if not (folder / RUNS).exists() and (
        taken := [path for path in files.children(folder) if path.name not in (".lock", run_folder.CACHE)]
    ):
        raise UsageError(f"{folder} holds {taken[0].name} and is no comparison; choose another --workdir")
    for place, config in runs.items():
        train.check_compatible(place, config)


def _aligned(path: Path, records: Rows, config: ConfigDict) -> list[dict[str, Any]]:
    """The split's records, each with its prediction: matched by id, or in order if the file has no ids."""
    writes_heads = config.get("task") in ("free_text", "dialogue")
    fields = ["prediction", *["generated_head", "generated_marker"] * writes_heads]
    rows = read_records(files.local_copy(path), required=fields, optional=["id"])
    if writes_heads and (
        unknown := {row["generated_marker"].lower() for row in rows}
        - {record["marker"] for record in records}
    ):
        raise UsageError(f"{path} has the marker {min(unknown)!r:.40}, which the split lacks")
    if len(rows) != len(records):
        raise UsageError(f"{path} has {len(rows)} predictions, but the split has {len(records)} records")
    ids = [str(record["id"]) for record in records]
    if any("id" in row for row in rows) and ids != [str(row.get("id")) for row in rows]:
        by_id = {str(row.get("id")): row for row in rows}
        if missing := [each for each in ids if each not in by_id]:
            raise UsageError(f"{path} has no prediction with the id {missing[0]}")
        rows = [by_id[each] for each in ids]
    return [
        {**record, **{key: row[key] for key in fields}} for row, record in zip(rows, records, strict=True)
    ]


def _write(
    folder: Path, configs: Mapping[str, Sequence[ConfigDict]], records: Rows, outside: Mapping[str, Rows]
) -> None:
    from nlg_jax.evaluation import comparison_files, tallies
    from nlg_jax.evaluation.comparison import Comparison

    leader, (first, *_) = next(iter(configs.items()))
    judged = _run_folder(folder, leader, first)
    scoring, scores, predictions = papers.module(first.paper, "scores"), {}, {}
    for name, each in configs.items():
        places = [_run_folder(folder, name, config) for config in each]
        scores[name] = [list(map(tallies.from_json, files.read_json(p / run_folder.TALLIES))) for p in places]
        predictions[name] = files.read_json_lines(places[0] / run_folder.PREDICTIONS)
    for name, rows in outside.items():
        scores[name] = [[scoring.score_file(rows, judged, first)]]
        predictions[name] = scoring.as_written(rows, judged, first)
    if not hosts.is_leader():
        return

    style = scoring.presentation(first.get("task", first.paper))
    style = style._replace(notes=[*style.notes, *([] if first.data.path else [train.SAMPLE_NOTE])])
    for name, rows in predictions.items():
        files.write_json_lines(folder / PREDICTIONS / f"{name}.jsonl", rows)
    contents = {"paper": first.paper, "task": first.get("task", first.paper), "systems": list(predictions)}
    files.write_json(folder / CONTENTS, contents)
    paper = papers.module(first.paper, "config").TITLE
    title = f"{paper}: {files.resolved(folder).name}, {first.decode.split} split"
    comparison = Comparison(scores, [record[style.group_field] for record in records], style)
    comparison_files.write(folder, title, comparison, predictions)
    log.info("Wrote %s", folder / "comparison.html")
