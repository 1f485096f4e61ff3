"""A segment: the pyramids of a few hundred pictures, in one mapped file."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.arrays import Bytes, Floats, Ints, Shape, Table, Words
from lookalike.index import bundles
from lookalike.index.codec import Codec


class Content(NamedTuple):
    """What a picture's cells depend on."""

    digest: tuple[int, int]
    """Of the file's bytes."""
    page: int
    min_size: int
    """0 for the standard resolution."""


def digest_of(source: Path | bytes) -> tuple[int, int]:
    """Return the first 128 bits of a file's SHA-256."""
    if isinstance(source, bytes):
        digest = hashlib.sha256(source)
    else:
        with source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    first, second = np.frombuffer(digest.digest(), "<i8")[:2].tolist()
    return first, second


_FIELDS = (
    "digest",
    "digest_end",
    "page",
    "min_size",
    "pages",
    "width",
    "height",
    "level",
    "levels",
)
PICTURE = np.dtype([(name, "<i8") for name in _FIELDS])
"""`pages` counts the whole file's. `level` is the first of the picture's `levels`."""


@dataclass(frozen=True, eq=False)
class Encoded:
    """One picture, as it goes into a segment."""

    content: Content
    pages: int
    size: tuple[int, int]
    shapes: Sequence[Shape]
    words: Words
    """(planes, cells), level after level."""


class _Stored(NamedTuple):
    stamp: list[int]
    pictures: Table
    levels: Ints
    checksums: Words
    seen: Bytes
    words: Words | None


class Segment:
    """Pictures, their levels and their cells. Cells are checked when they are first read."""

    def __init__(self, path: Path, codec: Codec, *, stay_mapped: bool = True) -> None:
        self.path = path
        self.codec = codec
        self.prepared: dict[str, list[Floats]] = {}
        """By `Searcher.prepares` and then by picture, what `Searcher.prepare` returned."""
        self._stay_mapped = stay_mapped
        self._stored: _Stored | None = None

    def __reduce__(self) -> tuple[type, tuple[Path, Codec]]:
        return Segment, (self.path, self.codec)

    @property
    def pictures(self) -> Table:
        """A row for each picture: its `width` and `height`, first `level` and count of `levels`."""
        return (self._stored or self._load()).pictures

    @property
    def levels(self) -> Ints:
        """(levels, 4): each level's first cell, rows, columns and picture."""
        return (self._stored or self._load()).levels

    @cached_property
    def contents(self) -> list[Content]:
        """What each picture was made from."""
        return [Content((row[0], row[1]), row[2], row[3]) for row in self.pictures.tolist()]

    def levels_of(self, picture: int) -> range:
        """Return a picture's levels, finest first."""
        row = self.pictures[picture]
        return range(row["level"], row["level"] + row["levels"])

    def spans(self, pictures: Ints) -> tuple[Ints, Ints]:
        """Return where each picture's cells start and stop."""
        rows = self.pictures[pictures]
        last = self.levels[rows["level"] + rows["levels"] - 1]
        return self.levels[rows["level"], 0], last[:, 0] + last[:, 1] * last[:, 2]

    def stamp(self) -> list[int]:
        """Return numbers that change if the cells' file does."""
        return bundles.stamp(self.path, "cells", 2)

    def words(self, starts: Ints, stops: Ints, planes: int | None = None) -> Words:
        """Return all the (planes, cells) words, having checked these ranges of the first planes."""
        from lookalike.index import packing

        stored = self._stored
        if stored is None or stored.stamp != self.stamp():
            stored = self._load()
        words = bundles.read_bundle(self.path)["cells"] if stored.words is None else stored.words
        ranges = np.ascontiguousarray(starts), np.ascontiguousarray(stops)
        if not packing.verify(words, stored.checksums, stored.seen, planes or len(words), *ranges):
            raise bundles.damaged(self.path)
        return words

    def grid(self, level: int, padding: int = 0) -> Floats:
        """Return a level's (rows, columns, principal channels), with blank cells round it."""
        from lookalike.index.windows import cut
        from lookalike.searcher import make_windows

        _, rows, columns, _ = self.levels[level]
        whole = make_windows(0, level, -padding, -padding, [0])
        return np.asarray(cut(self, whole, (rows + 2 * padding, columns + 2 * padding))[0])

    def encoded(self, picture: int) -> Encoded:
        """Return a copy of a picture, for another segment."""
        row, (starts, stops) = self.pictures[picture], self.spans(np.array([picture]))
        words = self.words(starts, stops)[:, starts[0] : stops[0]].copy()
        shapes = [(rows, columns) for _, rows, columns, _ in self.levels[self.levels_of(picture)]]
        return Encoded(
            self.contents[picture], row["pages"], (row["width"], row["height"]), shapes, words
        )

    def _load(self) -> _Stored:
        stamp, arrays = self.stamp(), bundles.read_bundle(self.path)
        self._stored = _Stored(
            stamp,
            arrays["pictures"].view(PICTURE)[:, 0],
            arrays["levels"],
            arrays["checksums"],
            np.zeros(arrays["checksums"].shape, np.uint8),
            arrays["cells"] if self._stay_mapped else None,
        )
        return self._stored


def write_segment(root: Path, codec: Codec, pictures: Sequence[Encoded]) -> Segment:
    """Store pictures as a new segment."""
    from lookalike.index import packing

    rows, levels, cells = [], list[tuple[int, ...]](), 0
    for number, picture in enumerate(pictures):
        digest, page, min_size = picture.content
        rows.append(
            (
                *digest,
                page,
                min_size,
                picture.pages,
                *picture.size,
                len(levels),
                len(picture.shapes),
            )
        )
        for height, width in picture.shapes:
            levels.append((cells, height, width, number))
            cells += height * width
    # Vector loads may run past the last cell.
    blocks = -(-(cells + packing.LANES) // packing.BLOCK)
    words = np.zeros((codec.planes, blocks * packing.BLOCK), np.uint32)
    np.concatenate([picture.words for picture in pictures], axis=1, out=words[:, :cells])
    words.flags.writeable = False  # like a mapped file, so the kernels compile once
    arrays: bundles.Arrays = {
        "cells": words,
        "checksums": packing.checksums(words),
        "levels": np.array(levels, np.int64),
        "pictures": np.array(rows, np.int64),
    }
    name = bundles.write_bundle(root, "cells", arrays, mapped={"cells"})
    return Segment(root / name, codec, stay_mapped=False)
