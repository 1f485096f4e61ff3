"""The folders of a collection, and the names of the files in them."""

import os
from collections.abc import Mapping
from pathlib import Path


class Folders:
    """Where a collection's files are: `folders / name` is the path of one.

    In one folder, a file's name is its path there. Each of several has a label, which then leads.
    """

    def __init__(self, paths: Path | Mapping[str, Path]) -> None:
        self.paths = {"": paths} if isinstance(paths, Path) else dict(paths)
        """By label. A lone folder's is empty."""
        self.first = next(iter(self.paths.values()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Folders) and self.paths == other.paths

    def __hash__(self) -> int:
        return hash(frozenset(self.paths.items()))

    def __repr__(self) -> str:
        return f"Folders({self.paths!r})"

    def __str__(self) -> str:
        return " and ".join(map(str, self.paths.values()))

    def __truediv__(self, name: str) -> Path:
        label, inside = self.split(name)
        return self.paths.get(label, self.first) / inside

    def split(self, name: str) -> tuple[str, str]:
        """Return a name's label and its path inside that folder.

        A name without a label dates from when the first folder was alone, and is taken to be in it.
        """
        label, _, inside = name.partition("/")
        return (label, inside) if label and label in self.paths else ("", name)

    def name_of(self, path: Path) -> str | None:
        """Return a file's name, or None if it is in none of the folders."""
        for label, folder in self.paths.items():
            if path.is_relative_to(folder):
                return labelled(label, path.relative_to(folder).as_posix())
        return None

    def encode(self) -> bytes:
        """Return what `decode` reads."""
        parts = [part for pair in self.paths.items() for part in pair]
        return b"\0".join(os.fsencode(part) for part in parts if part)

    @classmethod
    def decode(cls, data: bytes) -> "Folders":
        """Return the folders that were encoded."""
        parts = os.fsdecode(data).split("\0")
        pairs = zip(parts[::2], map(Path, parts[1::2]), strict=False)
        return cls(dict(pairs) or Path(parts[0]))


def labelled(label: str, inside: str) -> str:
    """Return the name of a path inside a folder. Either may be empty."""
    return f"{label}/{inside}" if label and inside else label or inside
