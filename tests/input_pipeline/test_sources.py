import http.server
import io
import json
import tarfile
import threading
import zipfile

import pytest

from input_pipeline.errors import DataError
from input_pipeline.readers import archives


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def ids(splits):
    return {split: [record["id"] for record in records] for split, records in splits.items()}


GIVEN = {"train": ["r1", "r2"], "validation": ["r3"], "test": ["r4"]}


@pytest.mark.parametrize(
    "names",
    [
        ("train-00000.jsonl", "train-00001.jsonl", "Dev.jsonl", "my_test.json"),
        ("train/a.jsonl", "train/test_drive.jsonl", "val/a.jsonl", "test/a.jsonl"),
    ],
)
def test_names_of_files_and_folders_give_the_splits(write, prepared, ready, tmp_path, names):
    for number, name in enumerate(names, 1):
        write(name, ready(number))
    write("README.txt", "About this data.")
    write("notes.jsonl", ready(9))
    assert ids(prepared(tmp_path)[0]) == GIVEN


@pytest.mark.parametrize("pattern", ["training_data/{}.jsonl", "{}set.jsonl", "{}Data.jsonl"])
@pytest.mark.parametrize("validation", ["dev", "eval"])
def test_splits_are_found_in_a_wrapping_folder_and_in_joined_names(
    write, prepared, ready, tmp_path, pattern, validation
):
    for name, numbers in (("train", (1,)), (validation, (2,)), ("test", (3, 4, 5))):
        write(pattern.format(name), ready(*numbers))
    write("README.txt", "About this data.")
    write("stray.jsonl", ready(6))
    splits, _ = prepared(tmp_path)
    assert splits == {"train": ready(1), "validation": ready(2), "test": ready(3, 4, 5)}


def test_a_split_column_gives_the_splits(write, prepared, ready):
    rows = [
        row | {"Split": name}
        for row, name in zip(ready(1, 2, 3, 4), ("train", "Train", "dev", "test"), strict=True)
    ]
    assert ids(prepared(write("a.jsonl", rows))[0]) == GIVEN
    with pytest.raises(DataError, match="line 5: this row names no split"):
        prepared(write("a.jsonl", rows + ready(5)))


def test_one_name_of_a_split_is_no_division(write, prepared, ready, tmp_path):
    write("night_train.jsonl", ready(*range(5)))
    write("day_bus.jsonl", ready(*range(5, 10)))
    assert [len(records) for records in prepared(tmp_path)[0].values()] == [8, 1, 1]


def test_two_files_for_one_split_are_refused(write, prepared, ready, tmp_path):
    for name in ("train", "test", "test_old"):
        write(f"{name}.jsonl", ready(1))
    with pytest.raises(DataError, match=r"test\.jsonl and .*test_old\.jsonl could be the test split"):
        prepared(tmp_path)


def test_an_archive_reads_like_its_folder(prepared, ready, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, numbers in (("train", (1, 2)), ("valid", (3,)), ("test", (4,))):
            archive.writestr(f"corpus/{name}.jsonl", lines(ready(*numbers)))
    assert ids(prepared(tmp_path / "a.zip")[0]) == GIVEN


@pytest.mark.parametrize("kind", ["zip", "tar", "link"])
def test_an_archive_writes_nothing_outside_its_folder(read, tmp_path, kind):
    outside, path = tmp_path / "outside.txt", tmp_path / ("a.zip" if kind == "zip" else "a.tar")
    if kind == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("../" * 20 + str(outside).lstrip("/"), "text")
    else:
        with tarfile.open(path, "w") as archive:
            if kind == "link":
                link = tarfile.TarInfo("door")
                link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
                archive.addfile(link)
            archive.addfile(
                tarfile.TarInfo("door/outside.txt" if kind == "link" else str(outside)), io.BytesIO()
            )
    with pytest.raises(DataError, match=r"outside the archive's folder|is a link"):
        read(path)
    assert not outside.exists()


def test_an_archive_that_swells_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 0)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "a" * 1_000_000)
    with pytest.raises(DataError, match="more than 200 times"):
        read(tmp_path / "a.zip")


@pytest.fixture
def server(ready, monkeypatch):
    body = lines(ready(1, 2))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(404 if "absent" in self.path else 200)
            self.send_header("Content-Type", "text/html" if "page" in self.path else "text/plain")
            self.send_header("Content-Length", str(len(body) + 50 * ("cut" in self.path)))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def test_a_url_is_read(read, ready, server):
    assert [row.fields for row in read(f"{server}/a.jsonl?download=1")[0]] == ready(1, 2)


@pytest.mark.parametrize(
    ("name", "message"), [("absent", "404"), ("page", "a web page"), ("cut", "50 bytes before the end")]
)
def test_a_failed_download_is_refused(read, server, name, message):
    with pytest.raises(DataError, match=f"{name}.jsonl: cannot be downloaded: .*{message}") as refusal:
        read(f"{server}/{name}.jsonl?token=secret")
    assert "secret" not in str(refusal.value)
