"""An output folder belongs to one list, and to one run at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from usreg.batch.table import RESULTS
from usreg.errors import InputError
from usreg.files.atomic import atomic_write
from usreg.files.locks import try_lock

_OWNER = ".usreg-list"
_RESULTS = (RESULTS, "*.tfm", "*.seq.mrb")


@contextmanager
def claimed(folder: Path, list_path: Path, names: Iterable[str]) -> Iterator[None]:
    """`names` are the files that the run may write. Another patient's list can have the very same rows."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    with try_lock(folder / f"{_OWNER}.lock") as held:
        if held is False:
            raise InputError(f"{folder}: another batch is writing there; wait for it, or choose another folder")
        mine, owner = _routes(folder, list_path), _owner(folder)
        if owner is None:
            _keep_earlier(folder, names)
        elif not any(map(str.__eq__, owner, mine)) and any(any(folder.glob(name)) for name in _RESULTS):
            raise InputError(
                f"{folder}: it holds the results of another list, {owner[0]}; give each list a folder of its own"
            )
        with atomic_write(folder / _OWNER) as scratch:
            scratch.write_text(json.dumps(mine))
        yield


def _routes(folder: Path, list_path: Path) -> list[str]:
    """The list's path, and the way from the folder to it, which stays the same when a study is moved as a whole."""
    here, there = folder.resolve(), list_path.resolve()
    steps, common = next(((n, up) for n, up in enumerate((here, *here.parents)) if up in there.parents), (0, None))
    return [str(there), "../" * steps + (there.relative_to(common) if common else there).as_posix()]


def _owner(folder: Path) -> list[str] | None:
    try:
        return [str(route) for route in json.loads((folder / _OWNER).read_bytes())] or None
    except (OSError, TypeError, ValueError):
        return None


def _keep_earlier(folder: Path, names: Iterable[str]) -> None:
    """Results whose list is not known are moved out of harm's way."""
    if earlier := [folder / name for name in names if (folder / name).is_file()]:
        kept = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
        kept.mkdir()
        for path in earlier:
            path.rename(kept / path.name)
