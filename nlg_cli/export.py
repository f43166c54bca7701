"""Writes a folder that holds all that a trained run needs for writing, and that can be shared."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

from nlg_cli import papers
from nlg_jax import files, run_folder
from nlg_jax.errors import UsageError
from nlg_jax.files import Path, to_path

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, type=to_path, help="the folder of a finished run")
    parser.add_argument("--output", required=True, type=to_path, help="a new or empty folder")
    parser.add_argument(
        "--with-training-text",
        action="store_true",
        help="PLANET: include the training statements and keyphrases, and for retrieval their texts too",
    )


def run(arguments: argparse.Namespace, overrides: Mapping[str, str]) -> None:
    if overrides:
        raise UsageError(f"export has no settings, but got {', '.join(overrides)}")
    folder, output, with_text = arguments.workdir, arguments.output, arguments.with_training_text
    config = run_folder.read_config(folder)
    if run_folder.is_export(folder):
        raise UsageError(f"{folder} is an export already; copy it")
    if not (folder / run_folder.RESULTS).exists():
        raise UsageError(f"{folder} is not finished; run its training command again")
    if files.children(output) or (output.exists() and not output.is_dir()):
        raise UsageError(f"{output} is not empty; name a new folder")
    paper = papers.module(config.paper, "config")
    if not with_text and paper.needs_training_text(config):
        raise UsageError(
            f"this {config.system} run writes from its training text, so it needs --with-training-text"
        )

    from nlg_jax import exports  # imports JAX

    public = exports.public_config(folder)
    left_out = {*paper.NOT_FOR_WRITING, *(() if with_text else paper.TRAINING_TEXT)}
    stages = [stage for stage in files.children(folder / run_folder.STAGES) if stage.name not in left_out]
    for stage in (folder, *stages):
        exports.check_weights(stage)
    for stage in stages:
        exports.copy_files(stage, output / run_folder.STAGES / stage.name)
        exports.write_weights(stage, output / run_folder.STAGES / stage.name)
    for_transformers = papers.module(config.paper, "task").export(config, folder, output)
    holds_text = any(stage.name in paper.TRAINING_TEXT for stage in stages)
    files.write_text(output / "README.md", _card(folder, public, holds_text, bool(for_transformers)))
    files.write_json(
        output / run_folder.CONFIG, for_transformers | {run_folder.EXPORTED: public}
    )  # it opens now
    log.info("Wrote %s", output)


def _card(run: Path, config: Mapping[str, Any], holds_text: bool, opens_in_transformers: bool) -> str:
    from nlg_jax.evaluation.report import render

    return render(
        "model_card.md",
        title=papers.module(config["paper"], "config").TITLE,
        package=papers.PACKAGES[config["paper"]],
        config=config,
        results=files.read_json(run / run_folder.RESULTS),
        holds_text=holds_text,
        opens_in_transformers=opens_in_transformers,
        usage=papers.module(config["paper"], "config").example_call(run_folder.read_config(run)),
    )
