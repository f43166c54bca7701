import bz2
import csv
import gzip
import io
import json
import lzma
import os
import tempfile
import tracemalloc
import unicodedata
from pathlib import Path

import pyarrow.parquet
import pytest
from backports import zstd
from hypothesis import given, settings
from hypothesis import strategies as st

from input_pipeline.errors import DataError
from input_pipeline.readers import files, json_files
from input_pipeline.records import read_records

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

RECORDS = [
    {
        "statement": "Cafés should open late",
        "keyphrases": ["night shifts", "Paris, France"],
        "target": 'Yes, "late".',
    },
    {
        "statement": "Zoos should close",
        "keyphrases": ["rare birds", "1,000 keepers"],
        "target": "No; they teach.",
    },
]
CSV = (
    "statement,keyphrases,target\n"
    'Cafés should open late,"night shifts; Paris, France","Yes, ""late""."\n'
    'Zoos should close,"rare birds; 1,000 keepers",No; they teach.\n'
)
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def records_of(path):
    return read_records(path, ["statement", "target"], ["id", "keyphrases"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("bom.CSV", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("mac.csv", CSV.replace("\n", "\r")),
        ("decomposed.csv", unicodedata.normalize("NFD", CSV)),
        ("titled.csv", "Title,My export\n\n" + CSV),
        ("gaps.csv", CSV.replace("\nZoos", "\n,,\n  \n Zoos") + ",,\n\n"),
        ("trailing.csv", CSV.replace("\n", ",\n")),
        ("renamed.csv", CSV.replace("statement,keyphrases,target", "Title , Key Phrases,TEXT")),
        ("two_exports.csv", CSV.replace("\nZoos", "\nstatement,keyphrases,target\nZoos")),
        ("table.txt", CSV),
        ("a.jsonl", LINES),
        ("bom.jsonl", "\ufeff" + LINES.replace("\n", "\r\n\r\n")),
        ("no_suffix", LINES),
        ("lines.json", LINES),
        ("array.json", json.dumps(RECORDS, indent=2)),
        ("array.jsonl", json.dumps(RECORDS)),
        ("a.jsonl.gz", gzip.compress(LINES.encode())),
        ("a.csv.bz2", bz2.compress(CSV.encode())),
        ("a.csv.xz", lzma.compress(CSV.encode())),
        ("a.zst", zstd.compress(LINES.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_as_people_save_it_gives_the_clean_records(write, name, content):
    assert records_of(write(name, content)) == RECORDS


def test_parquet_gives_the_same_records(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "a.parquet")
    assert records_of(tmp_path / "a.parquet") == RECORDS


texts = st.text("ab é雷,;|\t\"'\\\n{}[]", min_size=1, max_size=12).map(str.strip).filter(bool)
tables = st.lists(st.fixed_dictionaries({"statement": texts, "target": texts}), min_size=1, max_size=5)


def round_trip(name, content):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, name).write_bytes(content)
        return records_of(Path(folder, name))


@quick
@given(
    tables,
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, line_end, quoting):
    text = io.StringIO()
    writer = csv.DictWriter(
        text, ["statement", "target"], delimiter=separator, lineterminator=line_end, quoting=quoting
    )
    writer.writeheader()
    writer.writerows(rows)
    assert round_trip("a.csv", text.getvalue().encode()) == rows


@quick
@given(tables, st.sampled_from([None, 0, 2]), st.booleans())
def test_a_json_array_is_read_back_across_chunks(rows, indent, escaped):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "MAX_LINE_CHARACTERS", 2000)
        content = json.dumps(rows * 40, indent=indent, ensure_ascii=escaped)
        assert round_trip("a.json", content.encode()) == rows * 40


@quick
@given(
    st.sampled_from(["a.csv", "a.tsv", "a.json", "a.jsonl", "a.txt"]),
    st.integers(0, 150),
    st.binary(max_size=4),
    st.integers(0, 4),
)
def test_a_damaged_file_is_read_or_refused_by_name(name, at, inserted, removed):
    content = (LINES if "json" in name else CSV).encode()
    try:
        round_trip(name, content[:at] + inserted + content[at + removed :])
    except DataError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("cell", "phrases"),
    [
        ("bus lanes, 1,000 shops", ["bus lanes", "1,000 shops"]),
        ("bus lanes | shops", ["bus lanes", "shops"]),
        ("bus lanes <s> shops; stalls", ["bus lanes", "shops; stalls"]),
        ('["bus lanes", "caf\\u00e9s"]', ["bus lanes", "cafés"]),
        (str(["bus lanes", "owners' shops"]), ["bus lanes", "owners' shops"]),
        ("['bus lanes' 'shops']", ["bus lanes", "shops"]),
        ("[]", []),
    ],
)
def test_keyphrases_in_one_cell(write, cell, phrases):
    assert (
        records_of(write("a.jsonl", [{"title": "A", "text": "B", "keywords": cell}]))[0]["keyphrases"]
        == phrases
    )


def test_a_comma_is_text_where_other_cells_use_semicolons(write):
    rows = [{"title": "A", "text": "B", "keyphrases": cell} for cell in ("a; b", "Paris, France", "c; d")]
    assert records_of(write("a.jsonl", rows))[1]["keyphrases"] == ["Paris, France"]


def test_quotes_in_an_unquoted_tsv_are_text(write):
    path = write("a.tsv", 'title\ttext\n"Stop" is a word\tSo it is\nAnother\t"One\n')
    assert [list(record.values()) for record in records_of(path)] == [
        ['"Stop" is a word', "So it is"],
        ["Another", '"One'],
    ]


def test_own_fields_and_empty_predictions_are_kept(write):
    row = {"id": 7, "prediction": "", "target": "B", "Notes": {"by": [" me "]}}
    assert read_records(write("a.jsonl", [row, row]), ["prediction", "target"], ["id", "keyphrases"]) == [
        row,
        row,
    ]


GOOD = '{"statement": "A", "target": "B"}\n'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "", "no records"),
        ("a.csv", "statement,target\n", "no records"),
        ("a.jsonl", GOOD + "\n{broken\n", "line 3: broken JSON"),
        ("a.jsonl", GOOD.strip() + GOOD, "line 1: broken JSON"),
        ("a.jsonl", GOOD + "[1]\n", "line 2: expected a JSON object"),
        ("a.jsonl", GOOD + '{"statement": "A"}', "line 2: the field 'target' is missing"),
        ("a.jsonl", GOOD + '{"statement": "A", "target": 3}', "line 2: 'target' must be a string"),
        ("a.jsonl", GOOD + '{"statement": " ", "target": "B"}', "line 2: 'statement' is empty"),
        ("a.jsonl", GOOD.replace("}", ', "keyphrases": [1]}'), "line 1: 'keyphrases' must be a list"),
        ("a.jsonl", GOOD.replace("}", ', "note": "\\ud83d"}'), "line 1: .* lone surrogate"),
        ("a.jsonl", GOOD.encode() + GOOD.replace("A", "é").encode("cp1252"), "line 2: this is not UTF-8"),
        ("a.jsonl", '{"title": "A", "prompt": "A", "text": "B"}', "line 1: both 'title' and 'prompt'"),
        ("a.jsonl", '{"a":' + "[" * 101 + "]" * 101 + "}", "line 1: nested more than 100"),
        ("a.jsonl", '{"a":' + "[" * 100_000, "line 1: nested more than 100"),
        ("a.json", f"[\n{GOOD},\n{{}}]", "line 4: the field 'statement' is missing"),
        ("a.json", f"[\n{GOOD},{GOOD}", "line 4: broken JSON"),
        ("a.csv", CSV.encode("utf-16"), "line 1: this is not UTF-8"),
        ("a.csv", "statement,target\nA,B, and C\n", "line 2: 3 cells"),
        ("a.csv", 'statement,target\nA,"B\nC,D\n', "line 2: a quoted cell is not closed"),
        ("a.csv", "statement,target,target\nA,B,C\n", "line 1: two columns have the same name"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], "cannot be read"),
        ("a.jsonl.zst", zstd.compress(LINES.encode())[:-12], "cannot be read"),
        ("a.parquet", CSV, "cannot be read as Parquet"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_bad_input_is_refused_with_file_line_and_cause(write, name, content, message):
    with pytest.raises(DataError, match=f"{name}[:,] {message}"):
        records_of(write(name, content))


def test_a_wrong_path_or_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="one ordinary file"):
        records_of(tmp_path / "pipe")
    with pytest.raises(DataError, match=r"absent\.jsonl: .*No such file"):
        records_of(tmp_path / "absent.jsonl")


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_record_past_the_limit_is_refused_without_being_held(write, monkeypatch, name):
    monkeypatch.setattr(files, "MAX_LINE_CHARACTERS", 10_000)
    path = write(name, GOOD.replace("A", "A" * 5_000_000))
    tracemalloc.start()
    with pytest.raises(DataError, match=r"line 1: .*than 10,000 characters"):
        records_of(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_nesting_within_the_limit_is_read(write):
    nested = "[" * (json_files.MAX_NESTING - 1) + "]" * (json_files.MAX_NESTING - 1)
    assert records_of(write("a.jsonl", GOOD.replace("}", f', "a": {nested}, "b": []}}')))[0]["b"] == []


def outline_in(tmp_path, cell, keyphrases=""):
    with open(tmp_path / "in.csv", "w", newline="") as file:
        csv.writer(file).writerows([["statement", "keyphrases", "outline"], ["Ban cars", keyphrases, cell]])
    return read_records(tmp_path / "in.csv", ["statement"], ["keyphrases", "outline"])[0].get("outline")


@pytest.mark.parametrize(
    "cell",
    [
        '[["bus lanes", "air"], ["shops"]]',
        "[['bus lanes', 'air'], ['shops'],]",
        "bus lanes; air | shops",
        "| bus lanes, air | shops |",
        "bus lanes, air\r\n\r\nshops\n",
        "1. bus lanes; air\n2. shops",
    ],
)
def test_an_outline_is_read_as_people_type_it(tmp_path, cell):
    assert outline_in(tmp_path, cell) == [["bus lanes", "air"], ["shops"]]


def test_an_outline_follows_its_files_separator_or_is_refused(tmp_path):
    assert outline_in(tmp_path, "Paris, France | | Rome", "a; b") == [["Paris, France"], [], ["Rome"]]
    assert outline_in(tmp_path, " ") is None
    for cell in ("a|b\nc|d", '["a", "b"]', '[["a"], "b"]'):
        with pytest.raises(DataError, match="'outline'"):
            outline_in(tmp_path, cell)
