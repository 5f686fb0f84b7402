"""The exceptions that Roundsman raises."""

INTERRUPTED = "interrupted"
"""The stop reason of any run that was ended by SIGINT or SIGTERM."""


class RoundsmanError(Exception):
    """Base class of Roundsman's exceptions."""


class InputError(RoundsmanError, ValueError):
    """Invalid input. The message names the file, the value and the correction."""
