"""Callers need to catch only `InputError`."""

import re

_NO_MEMORY = re.compile(
    "(allocate|not enough|out of) memory|(failed|unable) to allocate|bad_alloc|bad allocation|failed to map segment"
    "|can't start new thread",
    re.IGNORECASE,
)
OUT_OF_MEMORY = "there is not enough memory; close other programs, or use smaller volumes or fewer frames"


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause."""


def is_out_of_memory(error: BaseException) -> bool:
    """Only numpy raises MemoryError. ITK, torch and the loader of libraries say it in the text of other errors."""
    told = isinstance(error, ImportError | OSError | RuntimeError) and _NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(told)
