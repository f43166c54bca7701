"""Runs and data in a bucket. A folder stands in, behind a file system that can do no more than a bucket."""

import io
from pathlib import Path

import fsspec
import pytest
from etils.epath import backend

import transsent_jax
from nlg_cli.main import run_command
from nlg_jax import files
from nlg_jax.training import checkpoints
from tests import made_up_pairs
from transsent_jax.writer import Writer


class Bucket(fsspec.AbstractFileSystem):
    """Objects appear whole. There is no append, no rename and no empty folder."""

    cachable = False

    def __init__(self, root):
        super().__init__()
        self.root = root

    @classmethod
    def _strip_protocol(cls, path):
        return str(path).removeprefix("gs://").rstrip("/")

    def place(self, path):
        assert ":" not in self._strip_protocol(path)
        return self.root / self._strip_protocol(path)

    def info(self, path, **_):
        place = self.place(path)
        if not place.is_file() and not any(each.is_file() for each in place.rglob("*")):
            raise FileNotFoundError(path)
        return {
            "name": self._strip_protocol(path),
            "size": 0,
            "type": "file" if place.is_file() else "directory",
        }

    def ls(self, path, detail=True, **_):
        names = [f"{self.info(path)['name']}/{child.name}" for child in self.place(path).iterdir()]
        return [self.info(name) if detail else name for name in names if self.exists(name)]

    def _open(self, path, mode="rb", **_):
        place = self.place(path)
        if mode == "rb":
            return io.BytesIO(place.read_bytes())
        assert mode == "wb"

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.write_bytes(self.getvalue())
                super().close()

        return Upload()

    def _rm(self, path):
        if self.place(path).is_file():
            self.place(path).unlink()

    def mv(self, *_, **__):
        raise AssertionError("a bucket cannot rename")


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Orbax reaches a bucket with its own client, so it is given the folder itself."""
    store, directory = Bucket(tmp_path / "store"), checkpoints.directory
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.setattr(backend.fsspec_backend, "fs", lambda path: store)
    monkeypatch.setattr(
        checkpoints, "directory", lambda folder: files.to_path(store.place(directory(folder)))
    )
    monkeypatch.chdir(tmp_path)
    return store


def test_data_is_prepared_into_a_bucket_and_a_run_there_resumes_on_a_new_machine(
    bucket, tmp_path, monkeypatch
):
    def new_machine(name):
        monkeypatch.setattr(files, "_scratch", lambda: str(tmp_path / name))

    for name, rows in made_up_pairs.splits().items():
        files.write_json_lines(bucket.place(f"b/raw/{name}.jsonl"), rows)
    new_machine("first")
    run_command(["prepare", "--config=transfer", "--input=gs://b/raw", "--output=gs://b/data"])
    settings = {"data.path": "gs://b/data", "mesh.data": 1, "decode.batch_size": 1, "model.positions": 10}
    settings |= {
        "decode.max_tokens": 8,
        **{f"{section}.max_steps": 2 for section in ("train", "encoder", "judge")},
    }
    command = [
        "--config=transfer:tiny",
        "--workdir=gs://b/run",
        *(f"--config.{k}={v}" for k, v in settings.items()),
    ]

    predict, firsts = Writer.predict_split, []
    monkeypatch.setattr("nlg_cli.train.BATCHES_PER_PART", 2)

    def stopped_once_midway(self, records, decode, first):
        firsts.append(first)
        if firsts == [0, 16]:
            raise KeyboardInterrupt
        return predict(self, records, decode, first)

    monkeypatch.setattr(Writer, "predict_split", stopped_once_midway)
    with pytest.raises(SystemExit, match="130"):
        run_command(command)
    new_machine("second")
    monkeypatch.setattr("input_pipeline.dataset.prepare", None)  # the bucket has the prepared data
    run_command(command)

    assert firsts == [0, 16, 16, 32]  # the first part of the predictions was not made again
    rows = files.read_json_lines(bucket.place("b/run/predictions.jsonl"))
    assert [row["id"] for row in rows] == [row["id"] for row in made_up_pairs.splits()["test"]]
    assert [row["step"] for row in files.read_json_lines(bucket.place("b/run/metrics.jsonl"))] == [2]
    assert bucket.exists("b/run/report.html") and bucket.exists("b/run/tensorboard")
    assert transsent_jax.load("gs://b/run").generate(rows[0]["head"], "and").tail == rows[0]["prediction"]
    run_command(
        ["generate", "--workdir=gs://b/run", "--input=gs://b/data/test.jsonl", "--output=gs://b/out.jsonl"]
    )
    assert files.read_json_lines(bucket.place("b/out.jsonl")) == rows
    assert not Path("gs:").exists()


def test_checkpoints_go_to_the_bucket_and_count_once_they_are_committed(bucket, caplog):
    for name in ("5/commit_success.txt", "5/metrics/metrics", "10/metrics/metrics"):
        files.write_json(files.to_path(f"gs://b/run/checkpoints/{name}"), {"validation_loss": 1.5})
    assert checkpoints._survey(files.resolved(files.to_path("gs://b/run/checkpoints")), tidy=True) == {5: 1.5}
    assert "half written" in caplog.text and not bucket.exists("b/run/checkpoints/10")
