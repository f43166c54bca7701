"""A run is a list of stages. Each is keyed by its inputs and settings, so a finished one is never redone."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ml_collections import ConfigDict

from nlg_jax import files, hosts, run_folder, settings
from nlg_jax.files import Path
from nlg_jax.hashing import content_hash

if TYPE_CHECKING:
    from nlg_jax.training.trainable import Trainable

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
        run = files.to_path(earlier)
        flat["train.start_from"] = finished_key(run, MAIN) or f"{name} of {files.resolved(run)}"
    return {key: value for key, value in flat.items() if not key.startswith(run_folder.MAY_CHANGE)}


@dataclasses.dataclass(frozen=True)
class Stages:
    run: Path
    data_fingerprint: str
    cache: Path  # for what can be made again, and is named by its content
    donors: Sequence[Path] = ()  # other runs, whose finished stages may be copied

    def do(self, name: str, inputs: object, work: Callable[[Path], None]) -> str:
        """Has `work` fill the stage's folder unless that is done. Returns the key, for later stages."""
        key, folder = content_hash(name, self.data_fingerprint, inputs), stage_folder(self.run, name)
        if not hosts.on_leader(lambda: (folder / DONE).exists() or self._take_from_donor(name, key)):
            log.info("Stage %s", name)
            work(folder)
            hosts.on_leader(lambda: files.write_json(folder / DONE, {"key": key}))
        return key

    def fit(self, name: str, config: ConfigDict, inputs: object, trainable: Callable[[], "Trainable"]) -> str:
        """A stage that trains under `config.train`. `inputs` are whatever else shapes its weights."""
        from nlg_jax.training import loop  # loading a run needs neither TensorBoard nor Grain

        keyed = [training_inputs(config, name), inputs]
        return self.do(name, keyed, lambda folder: loop.train(trainable(), config, folder))

    def _take_from_donor(self, name: str, key: str) -> bool:
        donor = next((run for run in self.donors if finished_key(run, name) == key), None)
        if donor is None:
            if self.donors:
                log.info("Stage %s: no run to reuse has it with the same data and settings", name)
            return False
        log.info("Stage %s: taken from %s", name, donor)
        folder = stage_folder(self.run, name)
        for path in files.children(stage_folder(donor, name)):
            if path.name != DONE and (name != MAIN or path.name in run_folder.TRAINING_OUTPUTS):
                if (folder / path.name).is_dir():  # what this run had begun
                    (folder / path.name).rmtree()
                files.copy(path, folder / path.name, link=True)
        files.write_json(folder / DONE, {"key": key})
        return True
