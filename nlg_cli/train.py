"""Reads the data, trains, generates, scores and writes a report. The same command again resumes.

Any setting can be changed with --config.KEY=VALUE, as in --config.data.path=my_data.
"""

import argparse
import logging
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from nlg_cli import config_files, runtime
from nlg_jax import files, run_folder
from nlg_jax.errors import UsageError
from planet_jax.config import SAMPLES

log = logging.getLogger(__name__)

SAMPLE_NOTE = (
    "No data.path was given, so this run uses the bundled sample (100 model-written examples) and a brief "
    "schedule. It shows the pipeline at work; its scores mean little."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", required=True, help=config_files.HELP)
    parser.add_argument("--workdir", required=True, type=Path, help="the run's folder")


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    config, folder = config_files.load_config(arguments.config, overrides), arguments.workdir.expanduser()
    if config.paper != "planet":
        raise UsageError(f"{arguments.config} holds data settings only: use it with the prepare command")
    run_folder.check_compatible(folder, config)

    from input_pipeline.dataset import load_dataset

    notes = [] if config.data.path else [SAMPLE_NOTE]
    for note in notes:
        log.info(note)
    data_settings = config.data.to_dict() | {"path": config.data.path or str(SAMPLES / config.sample)}
    data = load_dataset(data_settings, folder / run_folder.CACHE)

    from nlg_jax.evaluation.text_metrics import warn_if_no_wordnet
    from nlg_jax.training.mesh import make_mesh
    from planet_jax import task

    runtime.set_up_jax()
    make_mesh(config.mesh.data, config.train.batch_size)  # a misfit should stop the run before it is stored
    if not (folder / run_folder.CONFIG).exists():
        task.set_up(config, data.splits, folder)
    run_folder.claim(folder, config, data.fingerprint)
    if all((folder / name).exists() for name in run_folder.OUTPUTS):
        log.info("This run is finished: see %s", folder / run_folder.REPORT)
        return
    warn_if_no_wordnet()
    with run_folder.locked(folder):
        task.train(config, data.splits, folder)
        decodes = _predict(config, list(data.splits[config.decode.split]), folder)
        _report(config, decodes, notes, data.card, folder)


def _predict(config: ConfigDict, records: Sequence[Mapping[str, Any]], folder: Path) -> list[list[Any]]:
    from planet_jax import task

    paths = [run_folder.decode_path(folder / run_folder.PREDICTIONS, n) for n in range(config.decode.repeats)]
    writer = None
    for decode, path in enumerate(paths):
        if not path.exists():
            writer = writer or task.load(folder, {"decode.batch_size": config.decode.batch_size})
            files.write_json_lines(path, writer.predict(records, decode))
    return [files.read_json_lines(path) for path in paths]


def _report(
    config: ConfigDict,
    decodes: Sequence[list[Any]],
    notes: Sequence[str],
    card: Mapping[str, Any],
    folder: Path,
) -> None:
    from nlg_jax.evaluation.report import write_report
    from planet_jax import scores

    each = [scores.score(rows) for rows in decodes]
    results = {key: statistics.fmean(decode[key] for decode in each) for key in each[0]}
    files.write_json(folder / run_folder.RESULTS, results)
    log.info("Scores: %s", ", ".join(f"{key} {value:.2f}" for key, value in results.items()))
    scored = f"Scores are on the {config.decode.split} split, as the mean of {len(decodes)} decode(s)."
    write_report(
        folder / run_folder.REPORT,
        title=f"PLANET: {folder.resolve().name}",
        notes=[*notes, scored, scores.NOTE],
        scores={config.system: results} | scores.controls(decodes[0]),
        metrics=files.read_json_lines(folder / run_folder.METRICS),
        predictions=decodes[0],
        tables=card,
        config=config.to_dict(),
    )
    log.info("Wrote %s", folder / run_folder.REPORT)
