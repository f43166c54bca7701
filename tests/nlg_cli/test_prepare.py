import json

import pytest

from nlg_cli.main import run_command

SENTENCE = "We stayed in room {} all day because the road was covered in snow."


def prepare(config, source, output, *options):
    run_command(["prepare", f"--config={config}", f"--input={source}", f"--output={output}", *options])
    names = ("train", "validation", "test")
    return [
        [json.loads(line) for line in (output / f"{name}.jsonl").read_bytes().splitlines()] for name in names
    ]


@pytest.fixture
def table(tmp_path):
    rows = "".join(f"Trip {number};{SENTENCE.format(number)}\n" for number in range(10))
    (tmp_path / "trips.csv").write_text(f"Title;Text\n{rows}")
    return tmp_path / "trips.csv"


@pytest.mark.parametrize(
    ("config", "fields"),
    [
        ("argument", ["id", "statement", "keyphrases", "target"]),
        ("transfer", ["id", "head", "marker", "tail"]),
    ],
)
def test_a_table_becomes_three_splits(table, tmp_path, config, fields):
    splits = prepare(config, table, tmp_path / "out", "--config.data.held_out_share=0.2")
    assert [len(records) for records in splits] == [6, 2, 2]
    assert list(splits[0][0]) == fields


def test_a_very_small_corpus_leaves_splits_empty_and_says_so(tmp_path, caplog):
    (tmp_path / "talk.txt").write_text(f"Where were you ? __eou__ {SENTENCE.format(1)} __eou__\n")
    train, validation, test = prepare("dialogue", tmp_path / "talk.txt", tmp_path / "out")
    assert train[0]["context"] == ["Where were you?"] and validation == test == []
    assert "no records for validation and test" in caplog.text


def test_a_folder_with_files_is_not_overwritten(table, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        prepare("argument", table, tmp_path)
    assert "is not overwritten" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [table]


def test_bad_input_gives_one_message_and_no_output(table, tmp_path, capsys):
    table.write_text(table.read_text() + "Trip;One; two\n")
    with pytest.raises(SystemExit, match="2"):
        prepare("argument", table, tmp_path / "out")
    assert capsys.readouterr().err.startswith(f"error: {table}, line 12: 3 cells")
    assert list(tmp_path.iterdir()) == [table]
