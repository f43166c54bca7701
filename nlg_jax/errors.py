"""The errors that the command line reports without a traceback."""

import re


class UsageError(ValueError):
    """A setting, path or argument is wrong."""


class Stopped(Exception):
    """Training saved its state and ended early, because a signal asked it to."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def check_text(value: object, what: str) -> None:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{what} must be text and not empty, but it is {value!r:.60}")
    if re.search(r"[\ud800-\udfff]", value):
        raise UsageError(f"{what} holds bytes that are not UTF-8")
