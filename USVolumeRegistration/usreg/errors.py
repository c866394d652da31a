"""The one exception that callers need to catch."""


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause."""
