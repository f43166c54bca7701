"""Times `prepare` on the first tenth of a file's lines and on all of them.

python -m scripts.time_prepare transfer wiki.valid.raw
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

MAIN = Path(__file__).parents[1] / "main.py"


def measure(config: str, source: Path, output: Path) -> tuple[float, float, int]:
    """Seconds, CPU seconds, and the peak resident bytes of the command and its workers together."""
    command = [
        sys.executable,
        str(MAIN),
        "prepare",
        f"--config={config}",
        f"--input={source}",
        f"--output={output}",
    ]
    start, peak, cpu_seconds = time.perf_counter(), 0, dict[int, float]()
    process = psutil.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
            cpu_seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - start, sum(cpu_seconds.values()), peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    lines = arguments.file.read_bytes().splitlines(keepends=True)
    for part in (lines[: len(lines) // 10], lines):
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, arguments.file.name)
            megabytes = source.write_bytes(b"".join(part)) / 1e6
            seconds, cpu_seconds, peak = measure(arguments.config, source, Path(scratch, "out"))
        print(
            f"{len(part):,} lines, {megabytes:.2f} MB: {seconds:.1f} s, {len(part) / seconds:,.0f} lines/s, "
            f"{cpu_seconds / seconds:.1f} cores busy, {peak / 1e6:,.0f} MB of memory"
        )


if __name__ == "__main__":
    main()
