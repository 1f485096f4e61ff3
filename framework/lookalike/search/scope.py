"""The pictures that a search covers."""

import copy
import fnmatch
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lookalike.arrays import Floats, Ints, Shape, Table
from lookalike.errors import LookalikeError
from lookalike.index.segment import Segment
from lookalike.index.snapshot import Snapshot
from lookalike.pictures.listing import File

_ROW = np.dtype([(name, np.int64) for name in ("segment", "picture", "cells", "digest", "page")])


class Part(NamedTuple):
    """Some pictures of one segment: a unit of work."""

    number: int
    segment: Segment
    pictures: Ints


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Patterns:
    """Match a path that is, or lies under, a given name or glob, at any depth and in any case."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._names = {
            _folded(text).replace("\\", "/").removeprefix("./").strip("/") for text in patterns
        }
        globs = [name for name in self._names if re.search(r"[*?[]", name)]
        forms = [form for glob in globs for form in (glob, f"{glob}/*", f"*/{glob}", f"*/{glob}/*")]
        self._globs = re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)")

    def match(self, path: str) -> bool:
        parts = _folded(path).split("/")
        runs = ("/".join(parts[a:b]) for a, b in itertools.combinations(range(len(parts) + 1), 2))
        return not self._names.isdisjoint(runs) or bool(self._globs.match("/".join(parts)))


class Scope:
    """The pictures of a snapshot that have a file whose name passes the filters."""

    def __init__(
        self, snapshot: Snapshot, include: Sequence[str] = (), exclude: Sequence[str] = ()
    ) -> None:
        self.snapshot = snapshot
        self._include, self._exclude = _Patterns(include or ["*"]), _Patterns(exclude)
        self.pictures: list[Ints] = []
        """By segment."""
        for number in range(len(snapshot.segments)):
            catalogue = snapshot.catalogue(number)
            wanted = (
                [p for file, p in catalogue if self._wants(file)]
                if include or exclude
                else catalogue.pictures
            )
            self.pictures.append(np.flatnonzero(np.bincount(np.asarray(wanted, dtype=np.int64))))
        if not any(map(len, self.pictures)):
            raise LookalikeError(
                f"No indexed picture passes the filters: include {list(include)}, exclude"
                f" {list(exclude)}."
                " They match paths inside the indexed folder."
            )

    def _wants(self, file: File) -> bool:
        return self._include.match(file.name) and not self._exclude.match(file.name)

    def files(self, segment: int, picture: int) -> list[File]:
        """Return the wanted files that show a picture, by name."""
        return list(filter(self._wants, self.snapshot.catalogue(segment).files_of(picture)))

    @cached_property
    def table(self) -> Table:
        """A row for each picture: its segment, its place there, its cells, digest and page."""
        tables = []
        for number, pictures in enumerate(self.pictures):
            segment, table = self.snapshot.segments[number], np.zeros(len(pictures), _ROW)
            starts, stops = segment.spans(pictures)
            table["segment"], table["picture"], table["cells"] = number, pictures, stops - starts
            table[["digest", "page"]] = segment.pictures[pictures][["digest", "page"]]
            tables.append(table)
        return np.concatenate(tables)

    def shuffled(self, seed: int) -> Table:
        """Return `table` in a random order that does not depend on names or segments."""
        order = np.lexsort((self.table["page"], self.table["digest"]))
        return np.asarray(self.table[np.random.default_rng(seed).permutation(order)])

    def only(self, rows: Table) -> "Scope":
        """Return the scope of the pictures that these rows, or windows, name."""
        narrow = copy.copy(self)
        vars(narrow).pop("table", None)
        narrow.pictures = [np.empty(0, np.int64)] * len(self.pictures)
        for number, at in groups(rows["segment"]):
            narrow.pictures[number] = np.unique(rows["picture"][at]).astype(np.int64)
        return narrow

    def parts(self, cells: int) -> Iterator[Part]:
        """Yield the pictures in parts of about this many cells."""
        for number, pictures in enumerate(self.pictures):
            if len(pictures):
                segment = self.snapshot.segments[number]
                starts, stops = segment.spans(pictures)
                count = min(-(-int(np.sum(stops - starts)) // cells), len(pictures))
                yield from (Part(number, segment, some) for some in np.array_split(pictures, count))

    def cut(self, windows: Table, shape: Shape) -> Floats:
        """Return the cells of windows from any segments, (n, rows, columns, channels)."""
        from lookalike.index.windows import cut

        cells = np.empty((len(windows), *shape, self.snapshot.codec.channels), np.float32)
        for number, at in groups(windows["segment"]):
            cells[at] = cut(self.snapshot.segments[number], windows[at], shape)
        return cells


def groups(labels: "np.typing.NDArray[np.integer]") -> Iterator[tuple[int, Ints]]:
    """Yield each distinct label, rising, with the positions that have it, in order."""
    if len(labels):
        order = np.argsort(labels, kind="stable")
        for at in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            yield int(labels[at[0]]), at
