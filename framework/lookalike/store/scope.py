"""The pictures that a search covers."""

import copy
import fnmatch
import itertools
import math
import os
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from lookalike.compute.threads import Result
from lookalike.core.arrays import Floats, Ints, Shape, Table
from lookalike.core.candidates import groups
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.pictures.listing import File
from lookalike.store.coverage import Coverage
from lookalike.store.layer import Layer
from lookalike.store.segment import Segment

if TYPE_CHECKING:
    from lookalike.store.conditions import Conditions

_FILTERS_KEPT = 4
_SELECTIONS = WeakKeyDictionary[Layer, LRUCache[object, dict[str, Any]]]()
"""What scopes have worked out, by the filters last used."""
_LOCK = threading.Lock()
_ROW = np.dtype([(name, np.int64) for name in ("segment", "picture", "cells", "digest", "page")])


class Part(NamedTuple):
    """Some pictures of one segment: a unit of work."""

    number: int
    segment: Segment
    pictures: Ints


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class Exactly(str):
    """A pattern that matches the one file or folder of this path, and not its namesakes."""


def anchored(patterns: Sequence[str], folders: Folders) -> list[str]:
    """Return the patterns, with each label, and each absolute path in a folder, made exact."""
    labels = {_folded(label): label for label in folders.paths if label}

    def exact(text: str) -> str:
        if isinstance(text, Exactly):
            return text
        if label := labels.get(_folded(text).rstrip("/\\")):
            return Exactly(label)
        path = Path(os.path.normpath(os.path.expanduser(text)))  # noqa: PTH111 (it never raises)
        if not path.is_absolute() or "\0" in text:
            return text
        name = folders.name_of(path) or folders.name_of(path.resolve())
        if name is None:
            return text
        name = name.removesuffix("/.")
        return "*" if name == "." else name if "*" in name else Exactly(name)

    return list(map(exact, patterns))


class _Patterns:
    """Match a path that is, or lies under, a given name or glob, at any depth and in any case."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.exact = frozenset(text for text in patterns if isinstance(text, Exactly))
        patterns = [text for text in patterns if text not in self.exact]
        self._names = {
            _folded(text).replace("\\", "/").removeprefix("./").strip("/") for text in patterns
        }
        globs = [name for name in self._names if re.search(r"[*?[]", name)]
        forms = [form for glob in globs for form in (glob, f"{glob}/*", f"*/{glob}", f"*/{glob}/*")]
        self._globs = re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)")

    def match(self, path: str) -> bool:
        holders = itertools.accumulate(path.split("/"), "{}/{}".format)
        if self.exact and not self.exact.isdisjoint(holders):
            return True
        parts = _folded(path).split("/")
        runs = ("/".join(parts[a:b]) for a, b in itertools.combinations(range(len(parts) + 1), 2))
        return not self._names.isdisjoint(runs) or bool(self._globs.match("/".join(parts)))


class Piece(NamedTuple):
    """A part that is named without opening its segment, which is left to whoever scans it."""

    number: int
    segment: Segment
    among: Ints | str
    """Pictures, or the file list that has them."""
    place: int
    pieces: int

    def part(self) -> Part:
        """Return its pictures. There may be none."""
        among = self.segment.shown(self.among) if isinstance(self.among, str) else self.among
        start, stop = (len(among) * at // self.pieces for at in (self.place, self.place + 1))
        return Part(self.number, self.segment, among[start:stop])


class Scope:
    """The pictures of a layer that have a file whose name and catalogue data pass the filters.

    Without filters, nothing is read until it is needed. What has been is kept with the layer.
    """

    def __init__(
        self,
        layer: Layer,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        where: Sequence[str] = (),
    ) -> None:
        self.layer, self._whole = layer, not (include or exclude or where)
        self._by_name, self._where = bool(include or exclude), tuple(where)
        self._include, self._exclude = _Patterns(include or ["*"]), _Patterns(exclude)
        with _LOCK:
            kept = _SELECTIONS.setdefault(layer.opened, LRUCache(_FILTERS_KEPT))
            exact = self._include.exact, self._exclude.exact
            self._known = kept.setdefault((tuple(include), tuple(exclude), exact, self._where), {})
        if where and not len(self):
            raise LookalikeError(
                f"No indexed picture has {' and '.join(where)}"
                f"{', and passes the other filters' if self._by_name else ''}."
            )
        if not len(self):
            labels = " or ".join(layer.snapshot.folders.paths)
            paths = f"that start with {labels}" if labels else "inside the indexed folder"
            raise LookalikeError(
                f"No indexed picture passes the filters: include {list(include)}, exclude"
                f" {list(exclude)}. They match paths {paths}."
            )

    def __len__(self) -> int:
        """Without filters, identical files each count."""
        return self.layer.snapshot.pages if self._whole else sum(map(len, self.pictures.values()))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_known": {} if self._whole else {"pictures": self.pictures}}

    def _recall(self, name: str, work: Callable[[], Result]) -> Result:
        if name not in self._known:
            self._known[name] = work()
        return cast(Result, self._known[name])

    @property
    def pictures(self) -> dict[int, Ints]:
        """By segment, for those that have any."""

        def choose() -> dict[int, Ints]:
            return {n: some for n in self.layer.segments if len(some := self._choose(n))}

        return self._recall("pictures", choose)

    def coverage(self, matcher: str) -> Coverage:
        """Return a matcher's inverted files, with the pictures that are wanted of each."""
        is_all = self._whole and not self.layer.entry.lacking
        snapshot, pictures = self.layer.snapshot, None if is_all else self.pictures
        return self._recall(f"coverage {matcher}", lambda: Coverage(snapshot, matcher, pictures))

    def _choose(self, number: int) -> Ints:
        snapshot, segment = self.layer.snapshot, self.layer.segments[number]
        if self._whole:
            return segment.shown(snapshot.manifest.segments[number].files)
        files = snapshot.files(number)
        if not self._where:
            wanted = [picture for file, picture in files if self._wants(file)]
            return segment.among(np.array(wanted, np.int64))
        rows = np.flatnonzero(self._conditions.passing(number))
        if self._by_name:
            rows = rows[[self._wants(files.file(row)) for row in rows.tolist()]]
        return segment.among(files.pictures[rows])

    def _wants(self, file: File) -> bool:
        return self._include.match(file.name) and not self._exclude.match(file.name)

    @property
    def _conditions(self) -> "Conditions":
        from lookalike.store.conditions import Conditions, required

        catalogue = required(self.layer.snapshot.catalogue)
        return self._recall("conditions", lambda: Conditions(catalogue, self._where))

    def files(self, segment: int, picture: int) -> list[File]:
        """Return the wanted files that show a picture, by name."""
        return [file for file, _ in self.entries(segment, picture)]

    def entries(self, segment: int, picture: int) -> list[tuple[File, dict[str, str]]]:
        """Return the `files`, each with its catalogue data."""
        files, catalogue = self.layer.snapshot.files(segment), self.layer.snapshot.catalogue
        if catalogue is None:
            return [(file, {}) for file in files.files_of(picture) if self._wants(file)]
        places = np.flatnonzero(files.pictures == picture)
        if self._where:
            places = places[self._conditions.hold_for(catalogue.rows(segment)[places])]
        named = sorted((files.file(at), catalogue.rows(segment)[at]) for at in places.tolist())
        return [(file, catalogue.fields(row)) for file, row in named if self._wants(file)]

    @property
    def table(self) -> Table:
        """A row for each picture: its segment, its place there, its cells, digest and page."""
        return self._recall("table", self._tabulate)

    def _tabulate(self) -> Table:
        tables = [np.empty(0, _ROW)]
        for number, pictures in self.pictures.items():
            segment, table = self.layer.segments[number], np.zeros(len(pictures), _ROW)
            starts, stops = segment.spans(pictures)
            table["segment"], table["picture"], table["cells"] = number, pictures, stops - starts
            table[["digest", "page"]] = segment.pictures[pictures][["digest", "page"]]
            tables.append(table)
        return np.concatenate(tables)

    def shuffled(self, seed: int) -> Table:
        """Return `table` in a random order that does not depend on names or segments."""
        table = self.table
        order = self._recall("order", lambda: np.lexsort((table["page"], table["digest"])))
        return table.take(np.random.default_rng(seed).permutation(order))

    def only(self, rows: Table) -> "Scope":
        """Return the scope of the pictures that these rows, or windows, name."""
        segments = self.layer.segments
        pictures = {
            number: some
            for number, at in groups(rows["segment"])
            if number in segments and len(some := segments[number].among(rows["picture"][at]))
        }
        narrow = copy.copy(self)
        narrow._whole, narrow._known = False, {"pictures": pictures}
        return narrow

    def pieces(self, cells: float, least: int) -> list[Piece]:
        """Return the pictures in pieces of at most about so many cells, and about `least` or more.

        Sizes are judged from the manifest alone.
        """
        layer, shares = self.layer, list[tuple[int, Ints | str, int, float]]()
        for number in layer.segments if self._whole else self.pictures:
            entry = layer.snapshot.manifest.segments[number]
            among = entry.files if self._whole else self.pictures[number]
            count = entry.pages if self._whole else len(among)
            whole = entry.stamps[layer.entry.name][0] / (4 * layer.codec.planes)
            shares.append((number, among, count, whole * count / entry.pages))
        cells = min(cells, sum(size for *_, size in shares) / least)
        return [
            Piece(number, layer.segments[number], among, place, pieces)
            for number, among, count, size in shares
            for pieces in [min(math.ceil(size / cells), count)]
            for place in range(pieces)
        ]

    def parts(self, cells: int) -> Iterator[Part]:
        """Yield the pictures in parts of about this many cells."""
        for number, pictures in self.pictures.items():
            segment = self.layer.segments[number]
            starts, stops = segment.spans(pictures)
            count = min(-(-int(np.sum(stops - starts)) // cells), len(pictures))
            yield from (Part(number, segment, some) for some in np.array_split(pictures, count))

    def cut(self, windows: Table, shape: Shape) -> Floats:
        """Return the cells of windows from any segments, (n, rows, columns, channels)."""
        from lookalike.store.cells import cut

        cells = np.empty((len(windows), *shape, self.layer.codec.channels), np.float32)
        for number, at in groups(windows["segment"]):
            cells[at] = cut(self.layer.segments[number], windows[at], shape)
        return cells
