"""Which files show a segment's pictures. Renaming a file rewrites this, and no cells."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays
from lookalike.core.folders import Folders
from lookalike.pictures.listing import File
from lookalike.store.bundles import read_bundle, write_bundle


class Version(NamedTuple):
    """A file at one moment. While this stays the same, its bytes are taken to."""

    name: str
    size: int
    modified: int
    changed: int
    """When its status changed. It tells apart files of one size and date that swap names."""

    @classmethod
    def of(cls, folders: Folders, name: str) -> "Version":
        """Return a file as it is now."""
        label, inside = folders.split(name)
        folder = folders.paths.get(label, folders.first)
        status = os.stat(f"{folder}/{inside}")  # noqa: PTH116 - a Path costs more than the call
        # Drives report years such as 1601, which 64 bits of nanoseconds do not reach.
        return cls(name, status.st_size, status.st_mtime_ns % 2**63, status.st_ctime_ns % 2**63)


class FileList:
    """Rows of a file and one of its pages' pictures. Identical files share a picture."""

    def __init__(self, bundle: Path) -> None:
        self._arrays = read_bundle(bundle)
        self._rows = self._arrays["files"]
        self._names = self._arrays["names"].tobytes()
        self.pictures = self._rows[:, 0]
        """By row, the picture's position in the segment."""

    def __iter__(self) -> Iterator[tuple[File, int]]:
        return (self._decode(*row) for row in self._rows.tolist())

    def names(self) -> list[str]:
        """Return each row's file."""
        return [os.fsdecode(self._names[start:stop]) for start, stop in self._rows[:, 3:].tolist()]

    def versions(self) -> list[tuple[Version, int]]:
        """Return the rows as `write_file_list` took them."""
        changes = self._arrays["changed"].tolist()
        return [
            (Version(*file, changed), picture)
            for (file, picture), changed in zip(self, changes, strict=True)
        ]

    def files_of(self, picture: int) -> list[File]:
        """Return the files that show a picture, by name."""
        return sorted(
            self._decode(*row)[0] for row in self._rows[self.pictures == picture].tolist()
        )

    def file(self, row: int) -> File:
        """Return one row's."""
        return self._decode(*self._rows[row].tolist())[0]

    def _decode(
        self, picture: int, size: int, modified: int, start: int, stop: int
    ) -> tuple[File, int]:
        return File(os.fsdecode(self._names[start:stop]), size, modified), picture


def write_file_list(root: Path, rows: Sequence[tuple[Version, int]]) -> str:
    """Store rows of a file and a picture, and return the bundle's name."""
    # Names are stored as bytes, since a file's name need not be valid text.
    names = [os.fsencode(file.name) for file, _ in rows]
    ends = np.cumsum([len(name) for name in names])
    table = [
        (picture, file.size, file.modified, end - len(name), end)
        for (file, picture), name, end in zip(rows, names, ends, strict=True)
    ]
    arrays: Arrays = {
        "files": np.array(table, np.int64),
        "changed": np.array([file.changed for file, _ in rows], np.int64),
        "names": np.frombuffer(b"".join(names), np.uint8),
    }
    return write_bundle(root, "files", arrays)
