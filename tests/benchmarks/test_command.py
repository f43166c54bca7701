"""`python -m benchmarks`, on a tiny model. Nothing here depends on how fast anything is."""

import os
import re
import subprocess
import sys

import pytest

from benchmarks.__main__ import main

ABSENT = ("tensorflow_datasets", "grain", "nltk", "spacy", "backports", "pyarrow", "ctranslate2", "sentencex")
# A None in sys.modules makes the import fail, as on a machine that lacks the package.
WITHOUT_THEM = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({ABSENT}))
runpy.run_module("benchmarks", run_name="__main__")
"""


def table_rows(output):
    return [line.strip("| ").split(" | ") for line in output.splitlines() if line.startswith("|")]


def test_it_runs_offline_without_the_data_and_metric_packages(tmp_path, pytestconfig):
    flags = (
        "--tiny --rows no_cl sample transsent transfer --train-batch 2 --sample-batch 2 --tails 2 --repeats 1"
    )
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_THEM, *flags.split(), "--tokens=4", "--dtypes=float32"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    header, _, *rows = table_rows(done.stdout)
    assert header[:6] == ["Work", "Unit", "Peer", "Peer's", "JAX", "Ratio"]
    works = [
        "Train `no_cl`, batch 2",
        "Sample 4 tokens, batch 2",
        "Train TransSent, batch 64",
        "TransSent: 2 tail(s)",
    ]
    assert [row[0] for row in rows] == works
    assert all(float(rate.replace(",", "")) > 0 for row in rows for rate in row[3:5])
    assert "Hardware: " in done.stdout and "transformers 5" in done.stdout


def test_the_rows_that_need_a_full_installation(capsys):
    sizes = "--sample-batch=1 --batches=1 --tokens=4 --texts=2 --predictions=20 --repeats=1 --dtypes=float32"
    rows = "sample steering mask judge coherence perplexity evaluate"
    main(["--tiny", "--inputs=short", "--rows", *rows.split(), *sizes.split()])
    output = capsys.readouterr().out
    assert len(table_rows(output)) == 2 + 10 and "CTranslate2 float32" in output
    assert float(re.search(r"differ by at most (\S+)", output)[1]) < 1e-9


def test_a_wrong_folder_is_one_message(tmp_path):
    with pytest.raises(SystemExit, match=r"train\.jsonl.*No such file"):
        main([f"--data={tmp_path}"])
