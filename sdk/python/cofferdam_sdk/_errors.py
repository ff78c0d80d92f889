"""Any other exception is a crash: the host shows its traceback, and stops the run."""


class Reject(Exception):
    """This one record cannot be processed. The pipeline's `on_error` decides what follows."""

    def __init__(self, reason: str, column: str | None = None) -> None:
        super().__init__(reason)
        self.reason, self.column = reason, column


class Retry(Exception):
    """An outage. The host waits, and calls again."""


class Fatal(Exception):
    """Trying again cannot help. The run stops."""


class BadOption(Exception):
    """The host shows this option's line of the pipeline file."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name
