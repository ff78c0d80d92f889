"""Timing one process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.system import cache_dir

_LAUNCHER = Path(__file__).with_name("launcher.py")
_POLL_SECONDS = 0.2
_GIVE_UP_SECONDS = 600


class BenchmarkFailed(Exception):
    """A program failed or wrote the wrong rows, so its figures mean nothing."""


@dataclass(frozen=True)
class Sample:
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: int
    began: float


def scratch() -> tempfile.TemporaryDirectory[str]:
    """In the cache, because the system's temporary folder may be in memory, where syncing is free."""
    return tempfile.TemporaryDirectory(prefix="bench-", dir=cache_dir())


def measure(
    command: Sequence[object],
    folder: Path,
    environment: Mapping[str, object] | None = None,
    is_done: Callable[[], bool] | None = None,
) -> Sample:
    """A program that does not end by itself gets SIGTERM once `is_done`, and its stopping counts too."""
    words = [str(word) for word in command]
    variables = os.environ | {name: str(value) for name, value in (environment or {}).items()}
    # Otherwise a run that syncs its files would also wait for those of the run before.
    os.sync()
    launcher = [sys.executable, "-I", "-S", str(_LAUNCHER), *words]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            launcher, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as run,
    ):
        began, started, finished = time.time(), time.monotonic(), is_done is None
        if is_done:
            try:
                while run.poll() is None and time.monotonic() - started < _GIVE_UP_SECONDS:
                    if finished := is_done():
                        break
                    time.sleep(_POLL_SECONDS)
            finally:
                run.terminate()
        figures = run.communicate()[0].split()
        if run.returncode != 0 or int(figures[3]) != 0 or not finished:
            log.seek(0)
            raise BenchmarkFailed(
                f"`{' '.join(words)}` failed:\n{log.read().decode(errors='replace')[-2000:]}"
            )
    return Sample(float(figures[0]), float(figures[1]), int(figures[2]), began)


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
