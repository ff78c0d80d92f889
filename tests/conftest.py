"""What pytest must know before it reads its arguments. The fixtures are in `blackbox/conftest.py`."""

import pytest

pytest.register_assert_rewrite("blackbox.program", "blackbox.stages")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=1, help="chooses the moments of the kill tests")
