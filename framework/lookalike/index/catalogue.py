"""Which files show a segment's pictures. Renaming a file rewrites this, and no cells."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lookalike.index.bundles import Arrays, read_bundle, write_bundle
from lookalike.pictures.listing import File


class Catalogue:
    """Rows of a file and one of its pages' pictures. Identical files share a picture."""

    def __init__(self, bundle: Path) -> None:
        arrays = read_bundle(bundle)
        self._rows = arrays["files"]
        self._names = arrays["names"].tobytes()
        self.pictures = self._rows[:, 0]
        """By row, the picture's position in the segment."""

    def __iter__(self) -> Iterator[tuple[File, int]]:
        return (self._decode(*row) for row in self._rows.tolist())

    def files_of(self, picture: int) -> list[File]:
        """Return the files that show a picture, by name."""
        return sorted(
            self._decode(*row)[0] for row in self._rows[self.pictures == picture].tolist()
        )

    def _decode(
        self, picture: int, size: int, modified: int, start: int, stop: int
    ) -> tuple[File, int]:
        return File(os.fsdecode(self._names[start:stop]), size, modified), picture


def write_catalogue(root: Path, rows: Sequence[tuple[File, int]]) -> str:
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
        "names": np.frombuffer(b"".join(names), np.uint8),
    }
    return write_bundle(root, "files", arrays)
