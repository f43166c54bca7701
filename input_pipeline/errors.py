"""The error for data that cannot be used."""


class DataError(ValueError):
    """The message names the file, the line and the cause. The command line prints it without a traceback."""
