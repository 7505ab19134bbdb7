"""The error that commands print without a traceback."""

import re


class UserError(ValueError):
    """A mistake in a user's settings or files. The message names the cause and any cure."""


def refusal(report: str) -> UserError:
    """The message of a guard in a graph, without what TensorFlow writes around it."""
    found = re.search(r"assertion failed: \[([^]]*)\]( \[[\d ]*\])?", report)
    return UserError("".join(found.groups("")) if found else report)
