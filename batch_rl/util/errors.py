"""Errors whose message is all that a user needs."""

import difflib
from collections.abc import Iterable


class BatchRLError(Exception):
    """A problem that the user can mend. Commands print it without a traceback."""

    exit_code = 1

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message  # The text alone: gin appends its call stack to `str(error)`.


class UsageError(BatchRLError):
    """In a command's flags."""

    exit_code = 2


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, or '' if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[near[0]]}?" if near else ""
