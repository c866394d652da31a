"""The header of a NRRD file, as text. ITK drops its units, and what else it passes on depends on its version."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_ENTRY = re.compile(r'"[^"]*"|\([^)]*\)|\S+')
_LONGEST_LINE = 2**24


@dataclass(frozen=True)
class Header:
    fields: dict[str, str]
    """By their names in lower case, without spaces."""
    keys: dict[str, str]
    data_files: list[str]
    """The names that follow `data file: LIST`."""
    lines: int

    @classmethod
    def read(cls, path: Path) -> "Header":
        """Raises ValueError for a file of another kind."""
        fields, keys, data_files, lines = dict[str, str](), {}, [], 2
        with path.open("rb") as stream:
            if not stream.readline(16).startswith(b"NRRD"):
                raise ValueError
            while line := stream.readline(_LONGEST_LINE).rstrip(b"\r\n").decode(errors="surrogateescape"):
                lines += 1
                if fields.get("datafile", "").startswith("LIST"):
                    data_files.append(line)
                elif not line.startswith("#"):
                    name, separator, value = re.split(r"(:=|: )", line, maxsplit=1)
                    if separator == ":=":
                        keys[name] = value
                    else:
                        fields[name.lower().replace(" ", "")] = value.strip()
        return cls(fields, keys, data_files, lines)

    @property
    def sizes(self) -> list[int]:
        return [int(size) for size in self.fields["sizes"].split()]

    def entries(self, field: str) -> list[str]:
        """The words, vectors or quoted texts of a field, and "" for each axis beyond those that it covers."""
        entries = [entry.strip('"') for entry in _ENTRY.findall(self.fields.get(field, ""))]
        return entries + [""] * (max(len(self.sizes), 4) - len(entries))

    def vectors(self, field: str) -> list[np.ndarray | None]:
        """A number counts as a vector of one. None stands for "none", NaN or no entry."""
        texts = ("nan" if entry in ("", "none") else entry.strip("()") for entry in self.entries(field))
        vectors = (np.array(text.split(","), dtype=np.float64) for text in texts)
        return [vector if np.isfinite(vector).all() else None for vector in vectors]

    def for_voxels_alone(self, path: Path) -> bytes:
        """A detached header for the voxels of `path`, with plain axes, which every ITK reads as they lie."""
        kept = ("type", "dimension", "sizes", "encoding", "endian", "byteskip")
        lines = ["NRRD0005", *(f"{name}: {self.fields[name]}" for name in kept if name in self.fields)]
        source, skip, folder = self.fields.get("datafile"), int(self.fields.get("lineskip", 0)), path.absolute().parent
        lines.append(f"line skip: {skip if source else skip + self.lines}")
        if source and re.search(r"%\d*d\S*( +-?\d+){3}", source):
            lines.append(f"data file: {(folder / source).as_posix()}")
        else:  # as a list, in which a % is no pattern
            lines.append(f"data file: {source}" if self.data_files else f"data file: LIST {len(self.sizes)}")
            lines += [(folder / name).as_posix() for name in self.data_files or [source or path.name]]
        return "\n".join([*lines, ""]).encode(errors="surrogateescape")
