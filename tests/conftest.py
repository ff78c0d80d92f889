"""What pytest must know before it reads its arguments. The fixtures are in `blackbox/conftest.py`."""

import pytest

from harness.iggy import which_iggy

pytest.register_assert_rewrite("blackbox.program", "blackbox.stages")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=1, help="chooses random SQL, and the moments of kills")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    terminalreporter.write_line(f"Iggy is {which_iggy()}")
