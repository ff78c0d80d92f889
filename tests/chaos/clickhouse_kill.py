"""Kills ClickHouse at its worst moment.

A table that is not replicated logs an insert's token, and only then gives the part its name. A server that is
killed in between has no such rows afterwards, and yet drops the repeated insert as a duplicate.
"""

import ctypes
import os
import re
import select
import signal
from pathlib import Path

from harness.clickhouse import ClickHouse

_IN_MODIFY = 2
_LONGEST_WAIT_SECONDS = 3


def kill_as_it_logs_a_token(clickhouse: ClickHouse) -> bool:
    """Whether that left a token without its part."""
    libc, logs = ctypes.CDLL(None), list(clickhouse.data.glob("store/*/*/deduplication_logs"))
    watcher = libc.inotify_init()
    try:
        for folder in logs:
            libc.inotify_add_watch(watcher, bytes(folder), _IN_MODIFY)
        select.select([watcher], [], [], _LONGEST_WAIT_SECONDS)
        os.kill(clickhouse.pid, signal.SIGKILL)
    finally:
        os.close(watcher)
    clickhouse.kill()
    return any(map(_lacks_a_part, logs))


def _lacks_a_part(logs: Path) -> bool:
    """A token that an earlier kill left is not counted, since later parts take its number."""

    def highest_block(names: list[str]) -> int:
        return max(map(int, re.findall(r"\ball_\d+_(\d+)_", " ".join(names))), default=0)

    logged = highest_block([log.read_text() for log in logs.iterdir()])
    return logged > highest_block([part.name for part in logs.parent.iterdir()])
