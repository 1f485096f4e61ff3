"""A feature's bundle in a segment: the pyramids of a few hundred pictures."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lookalike.core.arrays import Arrays, Floats, Ints
from lookalike.core.candidates import make_windows
from lookalike.core.errors import LookalikeError
from lookalike.store import bundles
from lookalike.store.codec import Codec
from lookalike.store.files import FileList
from lookalike.store.mapped import Checked, Header, Mapped, received

FIRST_CELL, ROWS, COLUMNS, OWNER = range(4)
"""The columns of `Segment.levels`. The owner is a picture."""


class PreparedRows(dict[str, list[Floats]]):
    """By `Searcher.prepares` and then by picture, what `Searcher.prepare` returned."""

    def __init__(self, segment: Path) -> None:
        self._segment = segment

    def bundle(self, key: str) -> Path:
        """Return where it is stored."""
        return self._segment / f"prepared-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    def take(self, key: str, arrays: Arrays) -> list[Floats]:
        """Keep a bundle's rows, by picture."""
        return self.setdefault(key, np.split(arrays["rows"], arrays["ends"][:-1]))

    def __missing__(self, key: str) -> list[Floats]:
        """A worker reads what its client stored."""
        if not self.bundle(key).exists() and self._segment.exists():
            raise LookalikeError(
                f"The index {self._segment.parent} is read-only or full, so a cluster cannot share"
                f" {key!r}. Put that right, or search without `scheduler=`."
            )
        return self.take(key, bundles.read_bundle(self.bundle(key)))


class Pyramids(Mapped):
    """Pictures, their levels, and their cells as codes.

    A picture's own arrays are `shapes`, (levels, 2), and `words`, (planes, cells).
    """

    kind = "cells"

    @property
    def levels(self) -> Ints:
        """(levels, 4): each level's FIRST_CELL, ROWS, COLUMNS and OWNER."""
        return np.asarray(self._array("levels"))

    def levels_of(self, picture: int) -> range:
        """Return a picture's levels, finest first."""
        row = self.pictures[picture]
        return range(row["level"], row["level"] + row["levels"])

    @cached_property
    def _edges(self) -> Ints:
        return np.append(0, np.cumsum(self.levels[:, ROWS] * self.levels[:, COLUMNS]))

    def spans(self, pictures: Ints) -> tuple[Ints, Ints]:
        """Return where each picture's cells start and stop."""
        rows = self.pictures[pictures]
        return self._edges[rows["level"]], self._edges[rows["level"] + rows["levels"]]

    def described(self, pictures: Sequence[int]) -> list[Arrays | None]:
        starts, stops = self.spans(np.array(pictures, np.int64))
        words = self.words(starts, stops, len(self._array("checksums")))
        shapes = (self.levels[self.levels_of(picture), ROWS:OWNER] for picture in pictures)
        return [
            {"shapes": own, "words": words[:, start:stop]} if len(own) else None
            for own, start, stop in zip(shapes, starts, stops, strict=True)
        ]

    @classmethod
    def write(
        cls, folder: Path, headers: Sequence[Header], described: Sequence[Arrays | None]
    ) -> str:
        counts, held = [len(e["shapes"]) if e else 0 for e in described], [*filter(None, described)]
        shapes = np.concatenate([each["shapes"] for each in held], dtype=np.int64)
        cells, owners = shapes.prod(axis=1), np.repeat(np.arange(len(counts)), counts)
        levels = np.column_stack([np.cumsum(cells) - cells, shapes, owners])
        runs = [each["words"] for each in held]
        return cls._store(folder, headers, counts, runs, {"levels": levels})


class Segment(Pyramids):
    """Pictures, their levels and their cells, with the codec that reads them."""

    def __init__(self, path: Path, codec: Codec) -> None:
        super().__init__(path)
        self.codec = codec
        self.prepared = PreparedRows(path)
        self._shown: tuple[str, Ints] | None = None

    def __reduce__(self) -> tuple[Callable[..., Checked], tuple[Any, ...]]:
        return received, (Segment, self.path, self.codec)

    def shown(self, files: str) -> Ints:
        """Return the pictures that it holds, and any file of this list shows."""
        shown = self._shown
        if shown is None or shown[0] != files:
            pictures = FileList(self.path.with_name(files)).pictures
            shown = self._shown = files, self.among(pictures)
        return shown[1]

    def among(self, pictures: Ints) -> Ints:
        """Return those of some pictures that it holds, each once and in order."""
        return np.flatnonzero((np.bincount(pictures, minlength=len(self.held)) > 0) & self.held)

    def grid(self, level: int, padding: int = 0) -> Floats:
        """Return a level's (rows, columns, principal channels), with blank cells round it."""
        rows, columns = self.levels[level, ROWS:OWNER] + 2 * padding
        return self.block(level, -padding, -padding, (rows, columns))

    def block(self, level: int, y: int, x: int, shape: tuple[int, int]) -> Floats:
        """Return so many rows and columns of a level, from this cell. Beyond it they are blank."""
        from lookalike.store.cells import cut

        return np.asarray(cut(self, make_windows(0, level, y, x, [0]), shape)[0])
