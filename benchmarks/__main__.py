"""Runs the chosen rows. Progress goes to stderr and the table to stdout."""

import argparse
import os
import sys
from collections.abc import Sequence

from benchmarks.options import fill_defaults, parse
from input_pipeline.errors import DataError
from nlg_cli.runtime import restart_with_huge_pages
from nlg_jax.errors import UsageError


def main(arguments: Sequence[str] | None = None) -> None:
    options = parse(arguments)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves room on the GPU for PyTorch
    try:
        print(_run(options))
    except (DataError, UsageError) as error:
        sys.exit(f"error: {error}")


def _run(options: argparse.Namespace) -> str:
    from benchmarks import machine, memory, rows, table  # slow, so after --help

    device = machine.choose_device()
    fill_defaults(options, device)
    field = machine.Field.of(options.repeats, machine.choose_peers(device, options.dtypes, options.compile))
    if options.only:
        field = field._replace(peers=[]) if options.only == "JAX" else field._replace(dtypes=[])
    bench, results = rows.Rows(options, field), []
    for row in options.rows:
        for result in getattr(bench, row)():
            results.append(result)
            print(
                table.markdown(results[-1:], []), file=sys.stderr, flush=True
            )  # in case the run is cut short
            memory.release()
    return table.markdown(results, [*bench.descriptions, *machine.describe(device)])


if __name__ == "__main__":
    restart_with_huge_pages()  # as the command line does; here PyTorch gets them too
    main()
