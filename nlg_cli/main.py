"""Parses the command line and hands over. Commands import heavy libraries only once they run."""

import argparse
import importlib
import logging
import os
import sys
import time
import traceback
from collections.abc import Sequence

from input_pipeline.errors import DataError
from nlg_cli import papers, runtime
from nlg_jax import hosts
from nlg_jax.errors import Stopped, UsageError

# Each names a module here with `add_arguments(parser)` and `run(arguments, overrides)`.
COMMANDS = {
    "train": "read the data, train, generate, score and report (the default)",
    "generate": "write texts with a trained run",
    "evaluate": "score a predictions file from any system",
    "prepare": "turn a corpus into train, validation and test records",
    "compare": "train and score several systems, and write the papers' tables",
    "export": "write a trained run as a folder to share",
    "ratings": "write blinded sheets for people to rate, or score filled ones",
}
OVERRIDE = "--config."
LAST_WORDS_SECONDS = 2  # the other hosts abort when the leader goes, so they get time to leave first


def main() -> None:
    runtime.restart_with_huge_pages()
    run_command(sys.argv[1:])


def run_command(argv: Sequence[str]) -> None:
    words, overrides = _take_overrides(argv)
    if words and words[0].startswith("-") and words[0] not in ("-h", "--help"):
        words.insert(0, "train")
    parser = argparse.ArgumentParser(description="Planned text generation in JAX.", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f"nlg_cli.{name}")
        command = commands.add_parser(name, help=summary, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    _set_up_logging()
    try:
        arguments.run(arguments, overrides)
    except (DataError, UsageError, OSError) as error:
        _exit(2, f"error: {error}")
    except Stopped as stop:
        _exit(128 + stop.signal, f"stopped: {stop}")
    except KeyboardInterrupt:
        _exit(130, "stopped")
    except Exception:
        if hosts.count() == 1:
            raise
        _exit(1, traceback.format_exc())


def _exit(status: int, message: str) -> None:
    print(message, file=sys.stderr, flush=True)
    if hosts.count() > 1:
        time.sleep(LAST_WORDS_SECONDS if hosts.is_leader() else 0)
        os._exit(status)  # an orderly exit would wait for hosts that may never come
    sys.exit(status)


def _take_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Splits off each `--config.KEY=VALUE` or `--config.KEY VALUE`. A key alone means true."""
    words, overrides, rest = [], {}, list(argv)
    while rest:
        word = rest.pop(0)
        if not word.startswith(OVERRIDE):
            words.append(word)
            continue
        key, has_value, value = word.removeprefix(OVERRIDE).partition("=")
        if not has_value:
            value = rest.pop(0) if rest and not rest[0].startswith("--") else "true"
        overrides[key] = value
    return words, overrides


def _set_up_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    for package in ("input_pipeline", "nlg_cli", "nlg_jax", *papers.PACKAGES.values()):
        logging.getLogger(package).setLevel(logging.INFO)
