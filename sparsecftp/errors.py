"""The errors that sparsecftp raises. Each message names the cause and what to do next."""

from typing import Any


class SparseCFTPError(Exception):
    """The base of every error that sparsecftp raises on purpose."""


class InputError(SparseCFTPError, ValueError):
    """An argument or a file is wrong or ambiguous."""


class CoalescenceError(SparseCFTPError):
    """No exact draw can be certified within the allowance of work."""


class TooLargeError(SparseCFTPError):
    """The request is past a stated limit, and was refused before allocating."""


class ConvergenceError(SparseCFTPError):
    """A solver could not certify its answer. `estimate` holds what it had reached, if anything."""

    def __init__(self, message: str, estimate: Any = None) -> None:
        super().__init__(message)
        self.estimate = estimate
