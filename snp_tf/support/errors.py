"""The error that commands print without a traceback."""


class UserError(ValueError):
    """A mistake in a user's settings or files. The message names the cause and any cure."""
