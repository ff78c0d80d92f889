"""The cache, free ports, waiting, and servers' processes."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

LOOPBACK = "127.0.0.1"
# Only a failing test waits this long, so it can be generous to a busy machine.
PATIENCE = 60.0


class MissingService(Exception):
    """A service cannot be had; the message says what to install."""


def place_in_cache(built: Path, folder: Path) -> None:
    """Another process may have made the same folder meanwhile."""
    try:
        built.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise


def require(program: str, what: str) -> None:
    if shutil.which(program) is None:
        raise MissingService(f"the tests need `{program}` on the PATH: install {what}")


@contextmanager
def running_process(
    command: list[str],
    log: Path,
    is_ready: Callable[[], object],
    end: signal.Signals = signal.SIGKILL,
    **how: Any,
) -> Iterator[None]:
    """Enters once it is ready, and sends it `end` afterwards. `how` goes to `Popen`."""
    with log.open("wb") as out:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, **how)

    def has_started() -> object:
        if process.poll() is not None:
            raise MissingService(
                f"{command[0]} exited while starting:\n{log.read_text(errors='replace')[-4000:]}"
            )
        return is_ready()

    try:
        wait_until(has_started, f"{command[0]} to start", interval=0.1)
        yield
    finally:
        process.send_signal(end)
        process.wait(PATIENCE)


def running_server(
    command: list[str], log: Path, port: int, environment: dict[str, str] | None = None
) -> AbstractContextManager[None]:
    """Enters once the port takes connections, and kills the process afterwards."""
    return running_process(command, log, lambda: is_listening(port), env=os.environ | (environment or {}))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def cache_dir() -> Path:
    if given := os.environ.get("COFFERDAM_CACHE_DIR"):
        return Path(given).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cofferdam"


# A port is free again until its server listens, and the system would offer it for another.
_given_ports: set[int] = set()


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    with ExitStack() as stack:
        while len(ports) < count:
            port = stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
            if port not in _given_ports:
                _given_ports.add(port)
                ports.append(port)
    return ports


def wait_until(condition: Callable[[], object], what: str, interval: float = 0.02) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE:.0f} s for {what}")
        time.sleep(interval)


def unwind_on_sigterm() -> None:
    """Python's default is to die at once, which would leave the services running."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
