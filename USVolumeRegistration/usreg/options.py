"""The choices that every interface offers, importable without torch."""

FILTERS = ("bilateral", "nlm", "none")
DEVICES = ("auto", "cpu", "cuda")
