import shutil
import subprocess
import sys

import pytest
import tensorflow_datasets as tfds

from input_pipeline import tfds_store
from input_pipeline.dataset import load_dataset, write_dataset
from input_pipeline.errors import DataError
from input_pipeline.settings import default_settings


@pytest.fixture
def given(write, ready):
    unusual = {
        "id": "u",
        "statement": "Ünï <s>",
        "keyphrases": [],
        "target": "Two\nlines.",
        "split": {"by": [1]},
    }
    splits = {"train": [*ready(*range(30, 0, -1)), unusual], "validation": ready(31), "test": ready(32, 33)}
    for name, rows in splits.items():
        write(f"data/{name}.jsonl", rows)
    return splits


def settings_for(path, **values):
    return default_settings("planned_text") | {"path": str(path), **values}


@pytest.fixture
def load(tmp_path):
    return lambda path=tmp_path / "data", **values: load_dataset(
        settings_for(path, **values), tmp_path / "cache"
    )


def records(dataset):
    return {name: [split[index] for index in range(len(split))] for name, split in dataset.splits.items()}


def test_whole_records_come_back_as_given(given, load):
    dataset = load()
    assert records(dataset) == given
    assert dataset.card["Data"]["test"] == {
        "records": 2,
        "statement words": 2,
        "keyphrases": 1,
        "target words": 2,
    }


def test_the_cache_follows_the_content_and_not_the_path(given, load, tmp_path):
    first = load()
    assert load(shutil.copytree(tmp_path / "data", tmp_path / "moved")).fingerprint == first.fingerprint
    assert len(list((tmp_path / "cache").iterdir())) == 1
    path = tmp_path / "data/test.jsonl"
    path.write_text(path.read_text().replace("Reply 32", "Reply 99"))
    changed = load()
    assert changed.splits["test"][0]["target"] == "Reply 99." and changed.fingerprint != first.fingerprint


def test_the_cache_follows_the_settings(write, ready, load):
    path = write("a.jsonl", ready(*range(20)))
    assert [len(load(path, held_out_share=share).splits["test"]) for share in (0.1, 0.2)] == [2, 4]


def test_an_empty_or_missing_split_is_refused(given, load, tmp_path):
    (tmp_path / "data/validation.jsonl").write_text("")
    with pytest.raises(DataError, match=r"validation\.jsonl: the file has no rows"):
        load()
    (tmp_path / "data/validation.jsonl").unlink()
    with pytest.raises(DataError, match=r"no records for validation: .* Move some rows .* called validation"):
        load()
    with pytest.raises(DataError, match=r"validation and test: data\.held_out_share is 0"):
        load(tmp_path / "data/train.jsonl", held_out_share=0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"max_word": 3}, "max_word is not a setting"),
        ({"min_words": 200}, "min_words"),
        ({"columns": ("title",)}, "FIELD=COLUMN"),
    ],
)
def test_bad_settings_are_refused(given, load, values, message):
    with pytest.raises(DataError, match=message):
        load(**values)


def test_prepared_data_is_an_ordinary_tfds_data_set(given, load, tmp_path, monkeypatch):
    write_dataset(settings_for(tmp_path / "data"), tmp_path / "out")
    source = tfds.builder_from_directory(tmp_path / "out/tfds/planned_text/1.0.0").as_data_source("test")
    assert [example["target"] for example in source] == [b"Reply 32.", b"Reply 33."]
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "out/tfds"))  # from TFDS_DATA_DIR
    assert records(load("tfds:planned_text")) == records(load(tmp_path / "out")) == given
    with pytest.raises(DataError, match="tfds:absent: not found"):
        load("tfds:absent")


def test_an_interrupted_run_leaves_nothing(given, load, tmp_path, monkeypatch):
    write_splits = tfds_store.write_splits

    def interrupted(*arguments):
        write_splits(*arguments)
        assert not (tmp_path / "new/out").exists()
        raise KeyboardInterrupt

    monkeypatch.setattr(tfds_store, "write_splits", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_dataset(settings_for(tmp_path / "data"), tmp_path / "new/out")
    with pytest.raises(KeyboardInterrupt):
        load()
    assert [*(tmp_path / "new").iterdir(), *(tmp_path / "cache").iterdir()] == []


def test_the_light_modules_import_no_heavy_library():
    code = "import sys, input_pipeline.records, input_pipeline.dataset; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "tensorflow_datasets", "grain", "spacy", "pyarrow"} & set(loaded)
