"""A server that a test can kill, and start again on the same data and ports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Self


class Restartable(ABC):
    def __init__(self) -> None:
        self._life = ExitStack()

    @abstractmethod
    def _alive(self) -> AbstractContextManager[None]:
        """Enters once the server is ready, and ends with a kill."""

    def start(self) -> None:
        self._life.enter_context(self._alive())

    def kill(self) -> None:
        """Does nothing if the server is down."""
        self._life.close()

    @contextmanager
    def running(self) -> Iterator[Self]:
        self.start()
        try:
            yield self
        finally:
            self.kill()

    @contextmanager
    def outage(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()
