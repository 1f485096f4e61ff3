"""An index as a list of pictures to browse, each with an id that outlives updates."""

import hashlib
import os
import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from lookalike.api import Index
from lookalike.core.errors import LookalikeError
from lookalike.output.names import printable
from lookalike.pictures.listing import File
from lookalike.store.snapshot import Snapshot

_DIGITS = re.compile(r"\d+")


class UnknownError(LookalikeError):
    """No picture has this id."""


class Entry(NamedTuple):
    """One page of one file."""

    id: str
    file: File
    page: int
    pages: int
    size: tuple[int, int]
    digest: tuple[int, int]
    origin: Path | bytes
    """The indexed folder, or the bytes of a file from elsewhere."""

    @property
    def source(self) -> Path | bytes:
        """What `read_picture` takes."""
        return self.origin if isinstance(self.origin, bytes) else self.origin / self.file.name

    @property
    def content(self) -> str:
        """A name for the pixels, which identical files share."""
        return "{:016x}{:016x}-{}".format(*(half % 2**64 for half in self.digest), self.page)


class _Row(NamedTuple):
    order: str
    text: str
    entry: Entry


def short_hash(text: str) -> str:
    """Return twenty hexadecimal digits that stand for some text, which may be a file's name."""
    return hashlib.blake2b(os.fsencode(text), digest_size=10).hexdigest()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", printable(text)).casefold()


def _rows(snapshot: Snapshot, segment: int) -> Iterator[_Row]:
    fields = ["digest", "digest_end", "page", "pages", "width", "height"]
    pictures = snapshot.segments[segment].pictures[fields].tolist()
    for file, picture in snapshot.catalogue(segment):
        first, last, page, pages, width, height = pictures[picture]
        name, text = short_hash(f"{first} {last} {page} {file.name}"), _folded(file.name)
        counted = _DIGITS.sub(lambda number: number[0].zfill(12), text)  # 2 comes before 10
        entry = Entry(name, file, page, pages, (width, height), (first, last), snapshot.folder)
        yield _Row(f"{counted}\0{file.name}\0{page:09}", text, entry)


class Collection:
    """The pictures of one snapshot, in the order of their names."""

    def __init__(self, folder: Path, version: str, rows: Iterable[_Row]) -> None:
        self.folder, self.version = folder, version
        self._rows = sorted(rows, key=attrgetter("order"))
        self.entries = [row.entry for row in self._rows]
        self._places = {entry.id: place for place, entry in enumerate(self.entries)}
        self._named = {(entry.file.name, entry.page): entry for entry in self.entries}
        self._latest: tuple[list[str], Sequence[Entry]] = [], self.entries

    def entry(self, id: str) -> Entry:
        """Return the picture that has an id."""
        if id not in self._places:
            raise UnknownError(
                "That picture is not in the collection, or has changed. Choose another."
            )
        return self.entries[self._places[id]]

    def neighbours(self, id: str) -> list[str | None]:
        """Return the ids before and after a picture's."""
        places = self._places[id] - 1, self._places[id] + 1
        return [self.entries[at].id if 0 <= at < len(self.entries) else None for at in places]

    def named(self, name: str, page: int) -> Entry | None:
        """Return the picture that a hit names, unless it has left the index."""
        return self._named.get((name, page))

    def matching(self, text: str) -> Sequence[Entry]:
        """Return the pictures whose paths hold every word of the text, in any letter case."""
        words, (before, found) = sorted(set(_folded(text).split())), self._latest
        if words != before:  # scrolling asks for the same words again and again
            rows = self._rows
            for word in words:
                rows = [row for row in rows if word in row.text]
            found = [row.entry for row in rows]
            self._latest = words, found
        return found


class Follower:
    """Gives the collection as the index now has it. An update costs only its own segments."""

    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.Lock()
        self._snapshot: Snapshot | None = None
        self._segments: dict[tuple[Path, str, str], list[_Row]] = {}
        self._collection = Collection(Path(), "", [])

    def now(self) -> Collection:
        """Return the newest collection."""
        with self._lock:
            return self._index._read(self._follow)

    def _follow(self, snapshot: Snapshot) -> Collection:
        if snapshot is not self._snapshot:
            keys = [(snapshot.folder, s.cells, s.catalogue) for s in snapshot.manifest.segments]
            self._segments = {
                key: self._segments.get(key) or list(_rows(snapshot, number))
                for number, key in enumerate(keys)
            }
            version = short_hash(repr((keys, snapshot.manifest.background)))
            if version != self._collection.version:
                rows = (row for segment in self._segments.values() for row in segment)
                self._collection = Collection(snapshot.folder, version, rows)
            self._snapshot = snapshot
        return self._collection
