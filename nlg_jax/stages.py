"""A run is a list of stages. Each is keyed by its inputs and settings, so a finished one is never redone."""

import dataclasses
import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from nlg_jax import files, run_folder, settings
from nlg_jax.hashing import content_hash

log = logging.getLogger(__name__)

MAIN = "main"
DONE = "stage.json"


def stage_folder(run: Path, name: str) -> Path:
    """The main model keeps its files at the top of the run."""
    return run if name == MAIN else run / run_folder.STAGES / name


def finished_key(run: Path, name: str) -> str | None:
    path = stage_folder(run, name) / DONE
    return files.read_json(path)["key"] if path.exists() else None


def training_inputs(config: ConfigDict, name: str) -> dict[str, object]:
    """The settings of the train loop that shape a stage's weights."""
    flat = settings.flatten({"seed": config.seed, "train": config.train})
    if earlier := flat["train.start_from"]:
        run = Path(earlier).expanduser()
        flat["train.start_from"] = finished_key(run, MAIN) or f"{name} of {run.resolve()}"
    return {key: value for key, value in flat.items() if not key.startswith(run_folder.MAY_CHANGE)}


@dataclasses.dataclass(frozen=True)
class Stages:
    run: Path
    data_fingerprint: str
    donors: Sequence[Path] = ()  # other runs, whose finished stages may be copied

    def do(self, name: str, inputs: object, work: Callable[[Path], None]) -> str:
        """Has `work` fill the stage's folder unless that is done. Returns the key, for later stages."""
        key, folder = content_hash(name, self.data_fingerprint, inputs), stage_folder(self.run, name)
        if (folder / DONE).exists():
            return key
        if donor := next((run for run in self.donors if finished_key(run, name) == key), None):
            log.info("Stage %s: taken from %s", name, donor)
            _copy(stage_folder(donor, name), folder, name)
        else:
            log.info("Stage %s", name)
            work(folder)
        files.write_json(folder / DONE, {"key": key})
        return key


def _copy(source: Path, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.name != DONE and (name != MAIN or path.name in run_folder.TRAINING_OUTPUTS):
            if path.is_dir():
                shutil.rmtree(folder / path.name, ignore_errors=True)
                shutil.copytree(path, folder / path.name)
            else:
                shutil.copyfile(path, folder / path.name)
