"""The ratings here are made up, to check the arithmetic."""

import csv
import io
import json

import pytest

from nlg_cli.main import run_command
from nlg_jax import files

TEXTS = {"first": "=HYPERLINK(1) é;=1", "second": '\t-2+3, "said"\nshe'}


@pytest.fixture
def sheets(tmp_path):
    folder = tmp_path / "comparison"
    files.write_json(folder / "contents.json", {"paper": "planet", "task": "planet", "systems": list(TEXTS)})
    for system, text in TEXTS.items():
        rows = [
            {"id": at, "statement": f"@topic {at}", "keyphrases": [], "prediction": text} for at in range(9)
        ]
        files.write_json_lines(folder / f"predictions/{system}.jsonl", rows)
    run_command(
        ["ratings", "sheets", f"--workdir={folder}", f"--output={tmp_path}/out", "--samples=6", "--raters=2"]
    )
    return sorted((tmp_path / "out/sheets").glob("*.csv"))


def read(sheet):
    return list(csv.DictReader(io.StringIO(sheet.read_text("utf-8-sig"))))


def fill(sheet, rate, encoding="utf-8", delimiter=","):
    rows = [row | rate(int(row["sample"]), "HYPERLINK" in row["text"]) for row in read(sheet)]
    with sheet.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)


def score(sheets, capsys):
    capsys.readouterr()
    run_command(["ratings", "score", f"--key={sheets[0].parents[1]}/key.json", "--input", *map(str, sheets)])
    return json.loads(capsys.readouterr().out)


def test_sheets_are_blind_shuffled_and_hold_no_formula(sheets):
    one, two = map(read, sheets)
    assert len(one) == 12 and one != two and sorted(map(str, one)) == sorted(map(str, two))
    assert {row["text"] for row in one} == {"'=HYPERLINK(1) é;'=1", '\'-2+3, "said" she'}
    assert len({row["text"] for row in (one + two)[::2]}) == 2  # neither system always comes first
    assert not any(cell.startswith(tuple("=+-@")) for row in one for cell in row.values())
    assert not any(system in path.read_text() for path in sheets[0].parent.iterdir() for system in TEXTS)


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-8-sig", ","), ("cp1252", ";"), ("utf-8", "\t")])
def test_a_worked_example_as_spreadsheets_save_it(sheets, capsys, encoding, delimiter):
    """For two values, alpha = 1 - (n - 1) * disagreements / (n1 * n2) = 1 - 23 * 1 / (11 * 13)."""
    fill(sheets[0], lambda _, first: {"coherence": 4 if first else 2, "best": "x" * first})

    def second_rater(sample, first):
        return {"coherence": "4,0" if first and sample > 1 else " 2", "best": "X" * (first or sample < 4)}

    fill(sheets[1], second_rater, encoding, delimiter)
    found = score(sheets, capsys)
    assert found["systems"]["first"]["coherence"] == pytest.approx(46 / 12)
    assert found["systems"]["second"].items() >= {"coherence": 2, "top1": 25, "richness": None}.items()
    assert (found["systems"]["first"]["top1"], found["alpha"]["richness"]) == (100, None)
    assert found["alpha"]["coherence"] == pytest.approx(1 - 23 / 143)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({}, "hold no rating"),
        ({"richness": "4.5"}, "whole number from 1 to 5"),
        ({"best": "maybe"}, "x or empty"),
        ({"item": "item-0"}, "not in the key"),
    ],
)
def test_a_wrong_cell_is_named(sheets, capsys, cells, cause):
    fill(sheets[0], lambda *_: cells)
    with pytest.raises(SystemExit):
        score(sheets, capsys)
    assert cause in capsys.readouterr().err


def test_sheets_are_never_overwritten(sheets, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_command(["ratings", "sheets", f"--workdir={tmp_path}/comparison", f"--output={tmp_path}/out"])
    assert "may hold ratings" in capsys.readouterr().err
