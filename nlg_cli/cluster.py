"""The options that join several processes into one job."""

import argparse
import logging

from nlg_jax import hosts
from nlg_jax.errors import UsageError

OWN_OPTIONS = ("process_id", "coordinator", "run")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("many hosts", "found without options on a TPU slice and under srun")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    group.add_argument("--processes", type=int, metavar="N", help="1 keeps this process to itself")
    group.add_argument("--process_id", type=int, metavar="I", help="from 0")


def join(arguments: argparse.Namespace, overrides: object) -> None:
    hosts.connect(arguments.coordinator, arguments.processes, arguments.process_id)
    if not hosts.is_leader():
        logging.disable(logging.WARNING)
    command = {key: str(value) for key, value in vars(arguments).items() if key not in OWN_OPTIONS}, overrides
    if any(other != command for other in hosts.on_each(lambda: command)):
        raise UsageError(
            "the processes of this job got different commands; --processes=1 keeps each to itself"
        )
