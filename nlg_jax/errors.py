"""The error for mistakes that a user can mend."""

import re


class UsageError(ValueError):
    """A setting, path or argument is wrong. The command line prints the message without a traceback."""


def check_text(value: object, what: str) -> None:
    if not isinstance(value, str) or not value.strip():
        raise UsageError(f"{what} must be text and not empty, but it is {value!r:.60}")
    if re.search(r"[\ud800-\udfff]", value):
        raise UsageError(f"{what} holds bytes that are not UTF-8")
