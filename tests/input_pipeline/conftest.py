import json

import pytest

from input_pipeline.preparation import prepare
from input_pipeline.readers.formats import read_rows
from input_pipeline.rows import Tally
from input_pipeline.settings import SPLITS, checked_settings
from input_pipeline.sources import local_files


@pytest.fixture
def write(tmp_path):
    """Writes text, bytes, or a list of rows as JSON Lines, and returns the path."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def read():
    """The rows that the readers give for a path, and the count of what they dropped."""

    def read(path, kind="planned_text", **values):
        settings, tally = checked_settings({"kind": kind, "path": str(path), **values}), Tally()
        with local_files(settings.path) as files:
            return list(read_rows(files, settings, tally)), tally.dropped

    return read


@pytest.fixture(scope="session")
def prepared():
    """The finished splits for a path, and their data card."""

    def prepared(path, kind="planned_text", **values):
        settings = checked_settings({"kind": kind, "path": str(path), **values})
        with local_files(settings.path) as files, prepare(files, settings) as result:
            return {split: list(result.records(split)) for split in SPLITS}, result.card

    return prepared


@pytest.fixture(scope="session")
def ready():
    """Different whole records, one for each number."""
    return lambda *numbers: [
        {"id": f"r{n}", "statement": f"Claim {n}", "keyphrases": [f"point {n}"], "target": f"Reply {n}."}
        for n in numbers
    ]
