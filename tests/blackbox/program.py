"""Runs the binary under test."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Callable
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness.system import PATIENCE, wait_until


class Run:
    """One process. Its output goes to files, so it never blocks and can be read at any time."""

    def __init__(
        self, command: list[str], folder: Path, logs: Path, variables: dict[str, str], stdin: bytes = b""
    ) -> None:
        self.command = command
        self._stdout, self._stderr = logs.with_suffix(".out"), logs.with_suffix(".err")
        self.summary_file = logs.with_suffix(".json")
        if command[1] in ("run", "replay"):
            command = [*command, "--summary-json", str(self.summary_file)]
        given = logs.with_suffix(".in") if stdin else Path(os.devnull)
        given.write_bytes(stdin)
        with given.open("rb") as source, self._stdout.open("wb") as out, self._stderr.open("wb") as err:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env=os.environ | variables,
                stdin=source,
                stdout=out,
                stderr=err,
            )

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(encoding="utf-8")

    @property
    def stdout_bytes(self) -> bytes:
        """`stdout` would translate line ends."""
        return self._stdout.read_bytes()

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(encoding="utf-8", errors="replace")

    @property
    def rows(self) -> list[Any]:
        return json_lines(self.stdout)

    @property
    def summary(self) -> Any:
        return json.loads(self.summary_file.read_text())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def signal(self, number: signal.Signals) -> None:
        self._process.send_signal(number)

    def exits(self, *statuses: int) -> "Run":
        status = self._process.wait(2 * PATIENCE)
        assert status in statuses, f"exit status {status}, wanted {statuses}:\n{self.stderr}"
        assert "panicked at" not in self.stderr
        return self

    def says(self, *phrases: str) -> "Run":
        missing = [phrase for phrase in phrases if phrase.lower() not in self.stderr.lower()]
        assert not missing, f"stderr lacks {missing}:\n{self.stderr}"
        return self

    def hides(self, *secrets: str) -> "Run":
        summary = self.summary_file.read_text() if self.summary_file.exists() else ""
        assert not [secret for secret in secrets if secret in self.stdout + self.stderr + summary]
        return self

    def until(self, condition: Callable[[], object], what: str, interval: float = 0.02) -> None:
        """Waits for something that the process should bring about, and fails at once if it ends first."""

        def met() -> object:
            alive = self.alive
            result = condition()
            assert result or alive, f"exited before {what}:\n{self.stderr}"
            return result

        wait_until(met, what, interval)

    @property
    def address(self) -> str:
        """Where `--listen` serves, once the log has named it."""
        pattern = re.compile(r"listening at https?://([0-9.]+:\d+)")
        self.until(lambda: pattern.search(self.stderr), "its server")
        return str(pattern.findall(self.stderr)[0])

    def get(self, path: str, method: str = "GET") -> tuple[int, str]:
        with closing(HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            connection.request(method, path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def metric(self, name: str, **labels: str) -> float:
        return sum_of_samples(self.get("/metrics")[1], name, labels)

    def stop(self) -> "Run":
        self.signal(signal.SIGTERM)
        return self.exits(0)

    def kill(self) -> bool:
        """Whether the signal found the process still running."""
        self._process.kill()
        return self._process.wait() == -signal.SIGKILL


class Cofferdam:
    def __init__(self, binary: Path, folder: Path, logs: Path) -> None:
        self._binary, self.folder, self._logs = binary, folder, logs
        self.runs: list[Run] = []
        self.variables: dict[str, str] = {}

    def spawn(self, *arguments: object, stdin: bytes = b"") -> Run:
        command = [str(word) for word in (self._binary, *arguments)]
        self.runs.append(Run(command, self.folder, self._logs / str(len(self.runs)), self.variables, stdin))
        return self.runs[-1]

    def start(self, pipeline: dict[str, Any], *flags: object, command: str = "run") -> Run:
        # JSON is YAML. Each run has its own file, and they share one name and so one set of positions.
        file = self.folder / f"pipeline-{len(self.runs)}.yaml"
        file.write_text(json.dumps({"name": "test", **pipeline}, indent=2, default=str))
        return self.spawn(*command.split(), file.name, *flags)

    def run(self, pipeline: dict[str, Any], *flags: object, status: int | tuple[int, ...] = 0) -> Run:
        return self.start(pipeline, *flags).exits(*(status if isinstance(status, tuple) else [status]))


def sum_of_samples(metrics: str, name: str, labels: dict[str, str]) -> float:
    """Of those that have these labels, as Prometheus's own parser reads them."""
    families = text_string_to_metric_families(metrics)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return float(sum(sample.value for sample in samples if labels.items() <= sample.labels.items()))


def json_lines(text: str) -> list[Any]:
    """Leaves out a last line that is still being written. Fractions stay exact."""
    return [json.loads(line, parse_float=Decimal) for line in text.split("\n")[:-1]]
