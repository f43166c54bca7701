"""Writes each logged step to metrics.jsonl and to TensorBoard. Only the leader's log writes anything."""

import json
import os
import time
from collections.abc import Mapping

from tensorboardX import SummaryWriter

from nlg_jax import files, hosts, run_folder

UPLOAD_SECONDS = 60  # a bucket cannot append, so the files grow on this machine and are copied


class MetricsLog:
    def __init__(self, folder: files.Path, start: int) -> None:
        """Forgets what a stopped run logged after step `start`, since those steps run again."""
        self._path, self._events = folder / run_folder.METRICS, folder / run_folder.TENSORBOARD
        self._tensorboard, self._uploaded = None, time.monotonic()
        if hosts.is_leader():
            lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
            kept = [line for line in lines if line.endswith(b"}\n") and json.loads(line)["step"] <= start]
            files.write_bytes(files.on_disk(self._path), b"".join(kept))
            events = os.path.abspath(files.on_disk(self._events))
            self._tensorboard = SummaryWriter(events, purge_step=start + 1)

    def write(self, step: int, metrics: Mapping[str, float]) -> None:
        if self._tensorboard:
            with open(files.on_disk(self._path), "a", encoding="utf-8") as file:
                file.write(json.dumps({"step": step, **metrics}) + "\n")
            for name, value in metrics.items():
                self._tensorboard.add_scalar(name, value, step)
            if time.monotonic() - self._uploaded > UPLOAD_SECONDS:
                self.flush()

    def flush(self) -> None:
        """Call it before each save, so that no checkpoint is ahead of the log."""
        if self._tensorboard:
            self._tensorboard.flush()
            with open(files.on_disk(self._path), "ab") as file:
                os.fsync(file.fileno())
            self._upload()

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()
            self._upload()

    def _upload(self) -> None:
        files.upload(self._path)
        files.upload(self._events)
        self._uploaded = time.monotonic()
