"""Runs the real program in processes of its own, with any coordinator on loopback."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

MAIN = Path(__file__).parents[1] / "main.py"
TIMEOUT = 900


def start(words, log, devices=1):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    with open(log, "a") as file:
        process = subprocess.Popen([sys.executable, MAIN, *words], env=environment, stdout=file, stderr=file)
    process.log = log
    return process


def start_job(words, log, count=2):
    with socket.create_server(("127.0.0.1", 0)) as free:
        job = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}", f"--processes={count}"]
    return [start([*words, *job, f"--process_id={at}"], f"{log}.{at}") for at in range(count)]


def finish(processes, status=0):
    try:
        for process in processes:
            assert process.wait(TIMEOUT) == status, Path(process.log).read_text()[-3000:]
    finally:
        for process in processes:
            process.kill()


def wait_until(condition, processes):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        for process in processes:
            assert process.poll() is None and time.monotonic() < deadline, Path(process.log).read_text()[
                -3000:
            ]
        time.sleep(0.01)
