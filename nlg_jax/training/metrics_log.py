"""Writes each logged step to metrics.jsonl and to TensorBoard."""

import json
from collections.abc import Mapping
from pathlib import Path

from tensorboardX import SummaryWriter

from nlg_jax import files, run_folder


class MetricsLog:
    def __init__(self, folder: Path, start: int) -> None:
        """Forgets what a stopped run logged after step `start`, since those steps run again."""
        self._path = folder / run_folder.METRICS
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        rows = [json.loads(line) for line in lines if line.endswith(b"\n")]
        files.write_json_lines(self._path, [row for row in rows if row["step"] <= start])
        self._tensorboard = SummaryWriter(
            str(folder.resolve() / run_folder.TENSORBOARD), purge_step=start + 1
        )

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"step": step, **metrics}) + "\n")
        for name, value in metrics.items():
            self._tensorboard.add_scalar(name, value, step)

    def close(self) -> None:
        self._tensorboard.close()
