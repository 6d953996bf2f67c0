"""User-facing errors. Each message gives the cause, then the next step."""


class CutltError(Exception):
    """Base of every expected failure; the CLI prints the message and exits with `exit_code`."""

    exit_code = 2
    partial_result: object = None  # what the use case had produced before it failed


class CheckError(CutltError):
    """A gate or a numerical check failed."""

    exit_code = 1


class InputError(CutltError):
    """Bad usage or unreadable input."""

    exit_code = 2


class HostError(CutltError):
    """The environment failed: no ncu, no GPU, no permission, or the profiled program died."""

    exit_code = 3


class InterruptError(CutltError):
    """A signal stopped a child process. `exit_code` follows the shell: 130 for SIGINT."""

    def __init__(self, message: str, signal_number: int = 2) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number


class WorkerError(HostError):
    """A worker process crashed or raised an unexpected exception."""


class WorkerTimeoutError(WorkerError):
    """A worker call exceeded its timeout."""


class ExportTimeoutError(HostError):
    """ncu's export of a report exceeded its timeout."""
