"""The error for mistakes that a user can mend."""


class UsageError(ValueError):
    """A setting, path or argument is wrong. The command line prints the message without a traceback."""
