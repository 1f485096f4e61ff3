"""A segment: the pyramids of a few hundred pictures, in one mapped file."""

import hashlib
import os
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays, Bytes, Floats, Ints, Shape, Table, Words
from lookalike.core.errors import LookalikeError
from lookalike.store import bundles
from lookalike.store.catalogue import Catalogue
from lookalike.store.codec import Codec

# Each mapping holds a file open, and Linux allows a process 65,530 mappings, of which ours are two.
_MOST_OPEN = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
_MOST_MAPPED = min(_MOST_OPEN // 2, 16_384) if _MOST_OPEN > 0 else 16_384
_MAPPED = weakref.WeakSet["Segment"]()
_FORGET_SECONDS = 60


class Content(NamedTuple):
    """What a picture's cells depend on."""

    digest: tuple[int, int]
    """Of the file's bytes."""
    page: int
    min_size: int
    """0 for the standard resolution."""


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


class Prepared(dict[str, list[Floats]]):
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
                f" {key!r}. Put that right, or search without --scheduler."
            )
        return self.take(key, bundles.read_bundle(self.bundle(key)))


class Segment:
    """Pictures, their levels and their cells. Cells are checked when they are first read."""

    def __init__(self, path: Path, codec: Codec, *, stay_mapped: bool = True) -> None:
        self.path = path
        self.codec = codec
        self.prepared = Prepared(path)
        self._stay_mapped = stay_mapped
        self._stored: _Stored | None = None
        self._shown: tuple[str, Ints] | None = None
        self._scanned = 0
        """How many planes the system reads ahead in: those of a scan, and none for windows."""

    def __reduce__(self) -> tuple[Callable[..., "Segment"], tuple[str, Codec]]:
        return _received, (str(self.path), self.codec)

    def shown(self, catalogue: str) -> Ints:
        """Return the pictures that any file of this catalogue shows."""
        shown = self._shown
        if shown is None or shown[0] != catalogue:
            pictures = Catalogue(self.path.with_name(catalogue)).pictures
            shown = self._shown = catalogue, np.flatnonzero(np.bincount(pictures))
        return shown[1]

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
        """Return all the (planes, cells) words, having checked these ranges of the first planes.

        planes : given by a scan, which reads those in order. Windows lie scattered in all of them.
        """
        from lookalike.store import packing

        stored = self._stored
        if stored is None or stored.stamp != self.stamp():
            stored = self._load()
        words = stored.words
        if words is None:
            words = bundles.read_bundle(self.path, "cells")["cells"]
        if stored.words is None or (planes or 0) != self._scanned:
            self._scanned = planes or 0
            bundles.read_ahead(words, self._scanned)
        ranges = np.ascontiguousarray(starts), np.ascontiguousarray(stops)
        if not packing.verify(words, stored.checksums, stored.seen, planes or len(words), *ranges):
            raise bundles.damaged(self.path)
        return words

    def grid(self, level: int, padding: int = 0) -> Floats:
        """Return a level's (rows, columns, principal channels), with blank cells round it."""
        from lookalike.core.candidates import make_windows
        from lookalike.store.cells import cut

        _, rows, columns, _ = self.levels[level]
        whole = make_windows(0, level, -padding, -padding, [0])
        return np.asarray(cut(self, whole, (rows + 2 * padding, columns + 2 * padding))[0])

    def encoded(self, picture: int) -> Encoded:
        """Return a copy of a picture, for another segment."""
        row, (starts, stops) = self.pictures[picture], self.spans(np.array([picture]))
        words = self.words(starts, stops, self.codec.planes)[:, starts[0] : stops[0]].copy()
        shapes = [(rows, columns) for _, rows, columns, _ in self.levels[self.levels_of(picture)]]
        return Encoded(
            self.contents[picture], row["pages"], (row["width"], row["height"]), shapes, words
        )

    def _load(self) -> _Stored:
        stamp, arrays = self.stamp(), bundles.read_bundle(self.path)
        if self._stay_mapped and len(_MAPPED) < _MOST_MAPPED:
            _MAPPED.add(self)
        bundles.read_ahead(arrays["cells"], self._scanned)
        self._stored = _Stored(
            stamp,
            arrays["pictures"].view(PICTURE)[:, 0],
            arrays["levels"],
            arrays["checksums"],
            np.zeros(arrays["checksums"].shape, np.uint8),
            arrays["cells"] if self in _MAPPED else None,
        )
        return self._stored


class _Warm:
    """The segments that a worker has been sent, which stay open and checked between tasks."""

    segments: ClassVar[dict[str, Segment]] = {}
    tidied = time.monotonic()


def _received(path: str, codec: Codec) -> Segment:
    if time.monotonic() - _Warm.tidied > _FORGET_SECONDS:
        _Warm.tidied = time.monotonic()
        for name, segment in list(_Warm.segments.items()):
            if not segment.stamp():  # deleted, and its room on the disk is held while it is mapped
                _Warm.segments.pop(name, None)
    return _Warm.segments.get(path) or _Warm.segments.setdefault(path, Segment(Path(path), codec))


def write_segment(folder: Path, codec: Codec, pictures: Sequence[Encoded]) -> str:
    """Store pictures as a new segment, and return its name."""
    from lookalike.store import packing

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
    arrays: Arrays = {
        "cells": words,
        "checksums": packing.checksums(words),
        "levels": np.array(levels, np.int64),
        "pictures": np.array(rows, np.int64),
    }
    return bundles.write_bundle(folder, "cells", arrays, mapped={"cells"})
