"""The version, and the choices that every interface offers, importable without torch."""

from usreg.errors import InputError

VERSION = "0.1.0"
FILTERS = ("bilateral", "nlm", "none")
METHODS = ("default", "local", "thesis")
"""`local` leaves out the network, and only refines the starting pose."""
DEVICES = ("auto", "cpu", "cuda")


def check_filter(name: str) -> None:
    if name not in FILTERS:
        raise InputError(f"filter must be one of {', '.join(FILTERS)}, got {name!r}")
