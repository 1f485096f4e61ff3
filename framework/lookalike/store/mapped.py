"""What large bundles share: checked words in a mapped file, and in a segment, its pictures."""

import os
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays, Bytes, Flags, Ints, Table, Words
from lookalike.pictures.identity import Digest
from lookalike.store import bundles

# Each mapping holds a file open, and Linux allows a process 65,530 mappings, of which ours are two.
_MOST_OPEN = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
_MOST_MAPPED = min(_MOST_OPEN // 2, 16_384) if _MOST_OPEN > 0 else 16_384
_MAPPED = weakref.WeakSet["Checked"]()
_FORGET_SECONDS = 60

_FIELDS = "digest digest_end page min_size pages width height level levels"
PICTURE = np.dtype([(name, "<i8") for name in _FIELDS.split()])
"""`pages` counts the whole file's. `level` is the first of the picture's `levels`, and a picture
has none if its file could not be read when the bundle was added to its segment."""


class Content(NamedTuple):
    """What a picture's cells and rows depend on."""

    digest: Digest
    page: int
    min_size: int
    """0 for the standard resolution."""


class Header(NamedTuple):
    """What every bundle of a segment says of a picture."""

    content: Content
    pages: int
    """In the whole file."""
    size: tuple[int, int]


class _Loaded(NamedTuple):
    stamp: list[int]
    arrays: Arrays
    seen: Bytes
    """Which blocks have been checked."""
    words: Words | None


class Checked:
    """A bundle with a mapped array of words, which are checked when they are first read."""

    kind: ClassVar[str]
    """It starts the bundle's name, and names the mapped array."""

    def __init__(self, path: Path, *, stay_mapped: bool = True) -> None:
        self.path = path
        self._stay_mapped = stay_mapped
        self._loaded: _Loaded | None = None
        self._scanned = 0
        """How many planes the system reads ahead in: those of a scan, and none for windows."""

    def __reduce__(self) -> tuple[Callable[..., "Checked"], tuple[Any, ...]]:
        return received, (type(self), self.path)

    def stamp(self) -> list[int]:
        """Return numbers that change if the mapped file does."""
        return bundles.stamp(self.path, self.kind, 2)

    def check(self) -> None:
        """Raise unless every word is as it was written."""
        from lookalike.store.packing import BLOCK

        planes, blocks = self._array("checksums").shape
        self.words(np.array([0]), np.array([blocks * BLOCK]), planes)

    def words(self, starts: Ints, stops: Ints, planes: int | None = None) -> Words:
        """Return all the (planes, cells) words, having checked these ranges of the first planes.

        planes : given by a scan, which reads those in order. Windows lie scattered in all of them.
        """
        from lookalike.store import packing

        loaded = self._loaded
        if loaded is None or loaded.stamp != self.stamp():
            loaded = self._load()
        words, sums = loaded.words, loaded.arrays["checksums"]
        if words is None:
            words = bundles.read_bundle(self.path, self.kind)[self.kind]
        if loaded.words is None or (planes or 0) != self._scanned:
            self._scanned = planes or 0
            bundles.read_ahead(words, self._scanned)
        ranges = np.ascontiguousarray(starts), np.ascontiguousarray(stops)
        if not packing.verify(words, sums, loaded.seen, planes or len(words), *ranges):
            raise bundles.damaged(self.path)
        return words

    def _array(self, name: str) -> Any:
        return (self._loaded or self._load()).arrays[name]

    def _load(self) -> _Loaded:
        stamp, arrays = self.stamp(), bundles.read_bundle(self.path)
        if self._stay_mapped and len(_MAPPED) < _MOST_MAPPED:
            _MAPPED.add(self)
        bundles.read_ahead(words := arrays.pop(self.kind), self._scanned)
        seen = np.zeros(arrays["checksums"].shape, np.uint8)
        self._loaded = _Loaded(stamp, arrays, seen, words if self in _MAPPED else None)
        return self._loaded

    @staticmethod
    def _blank(planes: int, length: int) -> Words:
        """Return words to fill, in whole blocks. Vector loads may run past the end."""
        from lookalike.store.packing import BLOCK, LANES

        return np.zeros((planes, -(-(length + LANES) // BLOCK) * BLOCK), np.uint32)

    @classmethod
    def _seal(cls, folder: Path, words: Words, others: Arrays) -> str:
        """Write a bundle, and return its name."""
        from lookalike.store.packing import checksums

        words.flags.writeable = False  # like a mapped file, so the kernels compile once
        arrays = {cls.kind: words, "checksums": checksums(words)}
        return bundles.write_bundle(folder, cls.kind, arrays | others, mapped={cls.kind})


class Mapped(Checked, ABC):
    """One feature's or matcher's bundle in a segment."""

    @abstractmethod
    def described(self, pictures: Sequence[int]) -> list[Arrays | None]:
        """Return these pictures' own arrays, as `write` takes them."""

    @classmethod
    @abstractmethod
    def write(
        cls, folder: Path, headers: Sequence[Header], described: Sequence[Arrays | None]
    ) -> str:
        """Store pictures, of which at least one is described, and return the bundle's name."""

    @property
    def pictures(self) -> Table:
        """A row for each picture: its `width` and `height`, first `level` and count of `levels`."""
        return np.asarray(self._array("pictures").view(PICTURE)[:, 0])

    def size_of(self, picture: int) -> tuple[int, int]:
        """Return a picture's width and height."""
        row = self.pictures[picture]
        return int(row["width"]), int(row["height"])

    @cached_property
    def headers(self) -> list[Header]:
        """By picture."""
        return [
            Header(Content((first, last), page, min_size), pages, (width, height))
            for first, last, page, min_size, pages, width, height, *_ in self.pictures.tolist()
        ]

    @property
    def held(self) -> Flags:
        """By picture, whether it is described here."""
        return np.asarray(self.pictures["levels"] > 0)

    @classmethod
    def _store(
        cls,
        folder: Path,
        headers: Sequence[Header],
        levels: Sequence[int],
        runs: Sequence[Words],
        others: Arrays,
    ) -> str:
        """Write runs of (planes, n) words end to end. `levels` counts each picture's."""
        length = sum(run.shape[1] for run in runs)
        words = cls._blank(len(runs[0]), length)
        np.concatenate(runs, axis=1, out=words[:, :length])
        rows = [(*digest, *rest, pages, *size) for (digest, *rest), pages, size in headers]
        pictures = np.column_stack([np.array(rows, np.int64), np.cumsum(levels) - levels, levels])
        return cls._seal(folder, words, {"pictures": pictures} | others)


class _Warm:
    """The bundles that a worker has been sent, which stay open and checked between tasks."""

    opened: ClassVar[dict[Path, Checked]] = {}
    tidied = time.monotonic()


def received(kind: Callable[..., Checked], path: Path, *arguments: object) -> Checked:
    """Return a worker's own copy of a bundle that it has been sent."""
    if time.monotonic() - _Warm.tidied > _FORGET_SECONDS:
        _Warm.tidied = time.monotonic()
        for known, bundle in list(_Warm.opened.items()):
            if not bundle.stamp():  # deleted, and its room on the disk is held while it is mapped
                _Warm.opened.pop(known, None)
    return _Warm.opened.get(path) or _Warm.opened.setdefault(path, kind(path, *arguments))
