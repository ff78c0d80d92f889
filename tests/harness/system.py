"""The cache, free ports, and waiting."""

import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

LOOPBACK = "127.0.0.1"
# Only a failing test waits this long, so it can be generous to a busy machine.
PATIENCE = 60.0


class MissingService(Exception):
    """A service cannot be had; the message says what to install."""


def cache_dir() -> Path:
    if given := os.environ.get("COFFERDAM_CACHE_DIR"):
        return Path(given).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cofferdam"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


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
