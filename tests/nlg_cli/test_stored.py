"""What was stored in each format version still opens."""

import shutil
from pathlib import Path

import pytest

import planet_jax
import transsent_jax
from nlg_cli.main import run_command
from nlg_jax import files, run_folder
from nlg_jax.errors import UsageError

STORED = Path(__file__).parents[1] / "stored"


def test_the_current_version_has_stored_files():
    assert (STORED / f"format_{run_folder.FORMAT_VERSION}").is_dir()


@pytest.mark.parametrize(("package", "name"), [(planet_jax, "planet"), (transsent_jax, "transsent")])
@pytest.mark.parametrize("form", ["", "_export"])
def test_a_stored_run_or_export_writes_what_it_wrote(package, name, form):
    rows = files.read_json_lines(STORED / f"format_1/{name}/predictions.jsonl")
    assert package.load(STORED / f"format_1/{name}{form}").predict(rows) == rows


def test_a_stored_run_is_finished_by_its_command_on_its_prepared_data(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format_1", tmp_path / "copy"))
    stored = files.read_json(Path("planet/results.json"))
    settings = (
        "data.path=texts train.max_steps=40 train.learning_rate=0.02 decode.max_tokens=8 "
        "model.max_source_tokens=48 model.max_target_tokens=48"
    )
    run_command(
        ["--config=argument:no_cl,tiny", "--workdir=planet", *(f"--config.{s}" for s in settings.split())]
    )
    results = files.read_json(Path("planet/results.json"))
    assert {key: results[key] for key in stored} == pytest.approx(stored, rel=1e-12)
    assert Path("planet/metrics.jsonl").read_text() == (STORED / "format_1/planet/metrics.jsonl").read_text()
    assert [path.name for path in Path("planet/checkpoints").iterdir()] == ["40"]


def test_files_of_a_later_version_are_refused(tmp_path, capsys):
    files.write_json(tmp_path / "config.json", {"format_version": 99})
    with pytest.raises(UsageError, match="newer release"):
        planet_jax.load(tmp_path)
    data = shutil.copytree(STORED / "format_1/texts", tmp_path / "texts")
    files.write_json(data / "data_card.json", {"format_version": 99})
    with pytest.raises(SystemExit):
        run_command(["prepare", "--config=argument", f"--input={data}", f"--output={tmp_path}/out"])
    assert "newer release" in capsys.readouterr().err
