"""Reads the data, trains, generates, scores and writes a report. The same command again resumes.

Any setting can be changed with --config.KEY=VALUE, as in --config.data.path=my_data.
"""

import argparse
import contextlib
import functools
import json
import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from nlg_cli import cluster, config_files, papers, runtime
from nlg_jax import files, hosts, run_folder
from nlg_jax.evaluation.scoring import Assessment
from nlg_jax.files import Path, to_path
from nlg_jax.stages import MAIN, Stages

if TYPE_CHECKING:
    from input_pipeline.dataset import Dataset

log = logging.getLogger(__name__)

BATCHES_PER_PART = 8  # for each device. An interruption loses at most one part of the predictions
SAMPLE_NOTE = (
    "No data.path was given, so this run uses the bundled sample (model-written examples) and a brief "
    "schedule. It shows the pipeline at work; its scores mean little."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=config_files.HELP)
    parser.add_argument("--workdir", required=True, type=to_path, help="the run's folder")
    add_shared_arguments(parser)


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reuse",
        action="append",
        default=[],
        type=to_path,
        metavar="RUN",
        help="copy, not train, each stage that this run has finished with the same data and settings",
    )
    cluster.add_arguments(parser)


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    config, folder = config_files.load_config(arguments.config, overrides), arguments.workdir
    for donor in arguments.reuse:
        run_folder.read_config(donor)
    cluster.join(arguments, overrides)
    complete(config, folder, arguments.reuse, folder / run_folder.CACHE)


def complete(config: ConfigDict, folder: Path, donors: Sequence[Path], cache: Path) -> None:
    """Does whatever the run in `folder` still lacks."""
    hosts.on_leader(lambda: check_compatible(folder, config))
    finished = hosts.on_leader(lambda: all((folder / name).exists() for name in run_folder.FINAL_OUTPUTS))
    with contextlib.ExitStack() as stack:
        if not finished:
            hosts.on_leader(lambda: stack.enter_context(run_folder.locked(folder)))
        data = _start(config, folder, cache, finished)
        if finished:
            log.info("This run is finished: see %s", folder / run_folder.REPORT)
            return
        stages = Stages(folder, data.fingerprint, cache, donors)
        papers.module(config.paper, "task").train(config, data.splits, stages)
        decodes = _predict(config, list(data.splits[config.decode.split]), folder)
        assessment = papers.module(config.paper, "scores").assess(config, data.splits, decodes, folder)
        scored = f"Scores are on the {config.decode.split} split, as the mean of {len(decodes)} decode(s)."
        assessment = assessment._replace(
            notes=[*([] if config.data.path else [SAMPLE_NOTE]), scored, *assessment.notes],
            tables={**assessment.tables, **data.card},
        )
        hosts.on_leader(lambda: _report(config, assessment, decodes[0], folder))


def check_compatible(folder: Path, config: ConfigDict) -> None:
    run_folder.check_compatible(folder, config, papers.defaults(config.paper))


def check_meshes(config: ConfigDict) -> None:
    from nlg_jax.training.mesh import make_mesh

    for section in papers.module(config.paper, "task").schedules(config):
        make_mesh(config.mesh, config[section].batch_size, config.train.accumulate, section)


def load_data(config: ConfigDict, cache: Path) -> "Dataset":
    from nlg_cli import data

    path = config.data.path or str(papers.module(config.paper, "config").SAMPLES / config.sample)
    return data.load(config.data.to_dict() | {"path": path}, cache)


def _start(config: ConfigDict, folder: Path, cache: Path, finished: bool) -> "Dataset":
    """Whatever can stop the run does so before the folder is claimed."""
    task = papers.module(config.paper, "task")
    runtime.set_up_jax()
    if not finished:
        check_meshes(config)
    if not config.data.path:
        log.info(SAMPLE_NOTE)
    dataset = load_data(config, cache)
    if not finished:
        hosts.on_each(lambda: papers.module(config.paper, "scores").announce_gaps(config))

    def claim() -> None:
        check_compatible(folder, config)  # again, now that no other process can claim it
        if not (folder / run_folder.CONFIG).exists():
            task.set_up(config, dataset.splits, folder)
        run_folder.claim(folder, config, dataset.fingerprint)

    hosts.on_leader(claim)
    return dataset


def _predict(config: ConfigDict, records: Sequence[Mapping[str, Any]], folder: Path) -> list[list[Any]]:
    from nlg_jax.spreading import in_parts

    task, size = papers.module(config.paper, "task"), config.decode.batch_size
    writer = functools.cache(lambda: task.load(folder, {"decode.batch_size": size}))

    def predict(decode: int) -> list[Any]:
        def part(at: range) -> list[Any]:
            return writer().predict_split(records[at.start : at.stop], decode, at.start)

        path = run_folder.decode_path(folder / run_folder.PREDICTIONS, decode)
        parts = folder / run_folder.CACHE / path.stem
        if not hosts.on_leader(path.exists):
            rows = in_parts(part, len(records), BATCHES_PER_PART * size, parts, path.stem)
            hosts.on_leader(lambda: files.write_json_lines(path, rows))
            hosts.on_leader(parts.rmtree)
        return files.read_json_lines(path)

    return [predict(decode) for decode in range(config.decode.repeats)]


def _report(config: ConfigDict, assessment: Assessment, predictions: Sequence[Any], folder: Path) -> None:
    from nlg_jax.evaluation import tallies
    from nlg_jax.evaluation.report import write_report

    files.write_text(folder / run_folder.TALLIES, json.dumps(list(map(tallies.to_json, assessment.decodes))))
    files.write_json(folder / run_folder.RESULTS, assessment.results)
    log.info("Scores: %s", ", ".join(f"{key} {value:.2f}" for key, value in assessment.results.items()))
    stages = {MAIN: folder} | {stage.name: stage for stage in files.children(folder / run_folder.STAGES)}
    logs = {name: path for name, stage in stages.items() if (path := stage / run_folder.METRICS).exists()}
    write_report(
        folder / run_folder.REPORT,
        title=f"{papers.module(config.paper, 'config').TITLE}: {files.resolved(folder).name}",
        assessment=assessment,
        metrics={stage: files.read_json_lines(path) for stage, path in logs.items()},
        predictions=predictions,
        config=config.to_dict(),
    )
    log.info("Wrote %s", folder / run_folder.REPORT)
