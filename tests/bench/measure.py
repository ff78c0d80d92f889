"""Timing one process."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_LAUNCHER = Path(__file__).with_name("launcher.py")


class BenchmarkFailed(Exception):
    """A program failed or wrote the wrong rows, so its figures mean nothing."""


@dataclass(frozen=True)
class Sample:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int


def measure(command: Sequence[object], folder: Path) -> Sample:
    words = [str(word) for word in command]
    # Otherwise a run that syncs its files would also wait for those of the run before.
    os.sync()
    launcher = [sys.executable, "-I", "-S", str(_LAUNCHER)]
    run = subprocess.run(launcher + words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    figures = run.stdout.split()
    if run.returncode != 0 or int(figures[3]) != 0:
        raise BenchmarkFailed(f"`{' '.join(words)}` failed:\n{run.stderr.decode(errors='replace')[-2000:]}")
    return Sample(float(figures[0]), float(figures[1]), int(figures[2]))


def first_line(command: Sequence[object], folder: Path) -> tuple[float, bytes]:
    """The first line of stdout, and the seconds from starting the process until it arrived."""
    words = [str(word) for word in command]
    started = time.perf_counter()
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        seconds = time.perf_counter() - started
        process.kill()
        if not line:
            raise BenchmarkFailed(
                f"`{' '.join(words)}` printed nothing:\n{process.communicate()[1].decode()}"
            )
    return seconds, line
