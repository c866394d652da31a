"""Callers need to catch only `InputError`."""


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause."""


class NoEchoError(InputError):
    """The volume is blank or nearly so, which in a live stream is lost contact and not a mistake."""
