"""Reads the data, trains, generates, scores and writes a report. The same command again resumes.

Any setting can be changed with --config.KEY=VALUE, as in --config.data.path=my_data.
"""

import argparse
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nlg_cli import config_files, papers, runtime
from nlg_jax import files, run_folder
from nlg_jax.evaluation.scoring import Assessment
from nlg_jax.stages import MAIN, Stages

log = logging.getLogger(__name__)

SAMPLE_NOTE = (
    "No data.path was given, so this run uses the bundled sample (model-written examples) and a brief "
    "schedule. It shows the pipeline at work; its scores mean little."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=config_files.HELP)
    parser.add_argument("--workdir", required=True, type=Path, help="the run's folder")
    parser.add_argument(
        "--reuse",
        action="append",
        default=[],
        type=Path,
        metavar="RUN",
        help="copy, not train, each stage that this run has finished with the same data and settings",
    )


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    config, folder = config_files.load_config(arguments.config, overrides), arguments.workdir.expanduser()
    run_folder.check_compatible(folder, config)
    donors = [run.expanduser() for run in arguments.reuse]
    for donor in donors:
        run_folder.read_config(donor)

    from input_pipeline.dataset import load_dataset

    notes = [] if config.data.path else [SAMPLE_NOTE]
    for note in notes:
        log.info(note)
    path = config.data.path or str(papers.module(config.paper, "config").SAMPLES / config.sample)
    data = load_dataset(config.data.to_dict() | {"path": path}, folder / run_folder.CACHE)

    from nlg_jax.training.mesh import make_mesh

    task, scores = papers.module(config.paper, "task"), papers.module(config.paper, "scores")
    runtime.set_up_jax()
    for key, size in task.batch_sizes(config).items():
        make_mesh(config.mesh.data, size, key)  # a misfit should stop the run before it is stored
    finished = all((folder / name).exists() for name in run_folder.OUTPUTS)
    if not finished:
        scores.announce_gaps(config)
    if not (folder / run_folder.CONFIG).exists():
        task.set_up(config, data.splits, folder)
    run_folder.claim(folder, config, data.fingerprint)
    if finished:
        log.info("This run is finished: see %s", folder / run_folder.REPORT)
        return
    with run_folder.locked(folder):
        task.train(config, data.splits, Stages(folder, data.fingerprint, donors))
        decodes = _predict(config, list(data.splits[config.decode.split]), folder)
        assessment = scores.assess(config, data.splits, decodes, folder)
        scored = f"Scores are on the {config.decode.split} split, as the mean of {len(decodes)} decode(s)."
        assessment = assessment._replace(
            notes=[*notes, scored, *assessment.notes], tables={**assessment.tables, **data.card}
        )
        _report(config, assessment, decodes[0], folder)


def _predict(config: ConfigDict, records: Sequence[Mapping[str, Any]], folder: Path) -> list[list[Any]]:
    task = papers.module(config.paper, "task")
    paths = [run_folder.decode_path(folder / run_folder.PREDICTIONS, n) for n in range(config.decode.repeats)]
    writer = None
    for decode, path in enumerate(paths):
        if not path.exists():
            writer = writer or task.load(folder, {"decode.batch_size": config.decode.batch_size})
            files.write_json_lines(path, writer.predict_split(records, decode, 0))
    return [files.read_json_lines(path) for path in paths]


def _report(config: ConfigDict, assessment: Assessment, predictions: Sequence[Any], folder: Path) -> None:
    from nlg_jax.evaluation.report import write_report

    files.write_json(folder / run_folder.RESULTS, assessment.results)
    log.info("Scores: %s", ", ".join(f"{key} {value:.2f}" for key, value in assessment.results.items()))
    logs = {MAIN: folder / run_folder.METRICS}
    logs |= {
        path.parent.name: path
        for path in sorted((folder / run_folder.STAGES).glob(f"*/{run_folder.METRICS}"))
    }
    write_report(
        folder / run_folder.REPORT,
        title=f"{papers.module(config.paper, 'config').TITLE}: {folder.resolve().name}",
        assessment=assessment,
        metrics={stage: files.read_json_lines(path) for stage, path in logs.items()},
        predictions=predictions,
        config=config.to_dict(),
    )
    log.info("Wrote %s", folder / run_folder.REPORT)
