import gzip

import pytest

from scripts import install_wordnet as script


@pytest.fixture
def debian_share(tmp_path):
    files = {
        "wordnet/data.noun": b"nouns",
        "doc/wordnet-base/copyright": b"terms",
        "man/man5/lexnames.5WN.gz": gzip.compress(b".TS\n00\tadj.all\tclusters\n01\tnoun.person  \tpeople\n"),
    }
    for name, content in files.items():
        path = tmp_path / "share" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
        path.chmod(0o664)
    return tmp_path / "share"


def test_debians_files_are_installed_once_when_nltks_downloader_fails(monkeypatch, tmp_path, debian_share):
    downloads = []
    monkeypatch.setattr(script.nltk, "download", lambda name, **options: downloads.append(name))
    monkeypatch.setattr(script, "unpack_debian_packages", lambda folder: debian_share)
    script.install_wordnet(tmp_path / "nltk_data")
    script.install_wordnet(tmp_path / "nltk_data")
    wordnet = tmp_path / "nltk_data/corpora/wordnet"
    assert downloads == ["wordnet"]
    assert (wordnet / "lexnames").read_text() == "00\tadj.all\t3\n01\tnoun.person\t1\n"
    assert (wordnet / "data.noun").stat().st_mode & 0o777 == 0o644


def test_apt_is_not_run_when_nltks_downloader_works(monkeypatch, tmp_path):
    monkeypatch.setattr(script.nltk, "download", lambda name, **options: True)
    monkeypatch.setattr(script, "run", lambda command, folder: pytest.fail(f"ran {command}"))
    script.install_wordnet(tmp_path)
