"""An index as a list of pictures to browse, each with an id that outlives updates and renames."""

import hashlib
import os
import re
import threading
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, compress, repeat
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.api import Index
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit
from lookalike.interfaces.components import Components
from lookalike.output.names import printable
from lookalike.pictures.identity import content_id
from lookalike.store.catalogue import NO_ROW, Catalogue
from lookalike.store.conditions import Conditions
from lookalike.store.files import Version
from lookalike.store.layer import Layer
from lookalike.store.snapshot import Snapshot

_MOST_COPIES = 48
_DIGITS = re.compile(r"\d+")


class UnknownPictureError(LookalikeError):
    """No picture has this id."""


class Entry(NamedTuple):
    """One page of one file."""

    id: str
    """Two hashes: of the content, page and name, which tells copies apart, and then `key`."""
    file: Version
    content: str
    """As `Hit.content`."""
    page: int
    pages: int
    size: tuple[int, int]
    origin: Folders | bytes
    """The indexed folders, or the bytes of a file from elsewhere."""
    row: int = NO_ROW
    """In the catalogue."""

    @property
    def key(self) -> str:
        """A name for the pixels, which identical files share."""
        return key_of(self.content, self.page)

    @property
    def folders(self) -> Folders:
        """The indexed folders, of a picture that is in them."""
        assert isinstance(self.origin, Folders)
        return self.origin


class _Row(NamedTuple):
    order: str
    text: str
    entry: Entry


def short_hash(text: str) -> str:
    """Return twenty hexadecimal digits that stand for some text, which may be a file's name."""
    return hashlib.blake2b(os.fsencode(text), digest_size=10).hexdigest()


def key_of(content: str, page: int) -> str:
    """Return `Entry.key`, which is the end of an id, and will do as one."""
    return short_hash(f"{content} {page}")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", printable(text)).casefold()


def _rows(layer: Layer, segment: int) -> Iterator[_Row]:
    fields = ["digest", "digest_end", "page", "pages", "width", "height"]
    snapshot, pictures = layer.snapshot, layer.segments[segment].pictures[fields].tolist()
    rows = snapshot.catalogue.rows(segment).tolist() if snapshot.catalogue else repeat(NO_ROW)
    for (file, picture), row in zip(snapshot.files(segment).versions(), rows, strict=False):
        first, last, page, pages, width, height = pictures[picture]
        content, text = content_id((first, last), file.size), _folded(file.name)
        id = f"{short_hash(f'{first} {last} {page} {file.name}')}-{key_of(content, page)}"
        entry = Entry(id, file, content, page, pages, (width, height), snapshot.folders, row)
        counted = _DIGITS.sub(lambda number: number[0].zfill(12), text)  # 2 comes before 10
        yield _Row(f"{counted}\0{file.name}\0{page:09}", text, entry)


class Collection:
    """The pictures of one snapshot, in the order of their names."""

    def __init__(
        self,
        folders: Folders,
        version: str,
        rows: Iterable[_Row],
        catalogue: Catalogue | None = None,
    ) -> None:
        self.folders, self.version, self.catalogue = folders, version, catalogue
        self._rows = sorted(rows, key=attrgetter("order"))
        self.entries = [row.entry for row in self._rows]
        self._by_hash = {
            part: row for row in reversed(self._rows) for part in row.entry.id.split("-")
        }
        self._by_name = {(entry.file.name, entry.page): entry for entry in self.entries}
        self._latest = "", self._rows

    def entry(self, id: str, page: int | None = None) -> Entry:
        """Return the picture that has an id, whatever its name is now, or another of its pages."""
        entry = self._row(id).entry
        if found := entry if page is None else self.named(entry.file.name, page):
            return found
        raise UnknownPictureError(f"The collection has no page {page} of {entry.file.name}.")

    def named(self, name: str, page: int) -> Entry | None:
        """Return a page of the file that has a name."""
        return self._by_name.get((name, page))

    def entry_of(self, hit: Hit) -> Entry | None:
        """Return the picture that was searched, unless an update has since removed it."""
        entry = self.named(hit.image, hit.page)
        if entry and entry.content == hit.content:
            return entry
        row = self._by_hash.get(key_of(hit.content, hit.page))
        return row.entry if row else None

    def fields(self, entry: Entry) -> dict[str, str]:
        """Return a picture's catalogue data."""
        return self.catalogue.fields(entry.row) if self.catalogue else {}

    @cached_property
    def subfolders(self) -> list[str]:
        """The folders that hold pictures, as 'a/' and 'a/b/', the shallowest first."""
        names = {entry.file.name.rpartition("/")[0] for entry in self.entries} - {""}
        every = {path for name in names for path in accumulate(f"{p}/" for p in name.split("/"))}
        return sorted(map(printable, every), key=lambda name: (name.count("/"), name))

    def copies(self, hit: Hit) -> list[Entry]:
        """Return the first of a hit's duplicates, which are a name, or `NAME#PAGE`."""
        entries = []
        for name in hit.duplicates[:_MOST_COPIES]:
            file, _, page = name.rpartition("#")
            paged = self.named(file, int(page)) if page.isdecimal() else None
            entries.append(self.named(name, hit.page) or paged)
        return list(filter(None, entries))

    def listing(self, filter: str, start: int, count: int) -> tuple[int, list[Entry]]:
        """Return how many pictures pass a filter, and a run of them."""
        rows = self._matching(filter)
        return len(rows), [row.entry for row in rows[start : start + count]]

    def neighbours(self, id: str, filter: str) -> list[str | None]:
        """Return the ids before and after a picture's, among those that pass a filter."""
        rows, order, key = self._matching(filter), self._row(id).order, attrgetter("order")
        places = bisect_left(rows, order, key=key) - 1, bisect_right(rows, order, key=key)
        return [rows[at].entry.id if 0 <= at < len(rows) else None for at in places]

    def _row(self, id: str) -> _Row:
        for part in id.split("-", 1):
            if part in self._by_hash:
                return self._by_hash[part]
        raise UnknownPictureError(
            "That picture is not in the collection, or has changed. Choose another."
        )

    def _matching(self, filter: str) -> Sequence[_Row]:
        """Return the rows in the folder that a filter names, or else that have all its words."""
        text, (before, rows) = _folded(filter[:500]), self._latest
        if text != before:  # scrolling asks for the same again and again
            rows = (
                [row for row in self._rows if row.text.startswith(text)] if text[-1:] == "/" else []
            )
            rows = rows or reduce(self._having, set(text.split()), self._rows)
            self._latest = text, rows
        return rows

    def _having(self, rows: list[_Row], word: str) -> list[_Row]:
        """Return the rows that have a word in their path or their catalogue data."""
        if not self.catalogue:
            return [row for row in rows if word in row.text]
        has = np.array([word in row.text for row in rows], bool)
        places = np.array([row.entry.row for row in rows], np.int64)
        for column in self.catalogue.columns:
            has |= Conditions(self.catalogue, [f"{column.name}~{word}"]).hold_for(places)
        return list(compress(rows, has))


class LiveCollection:
    """Gives the collection as the index now has it. An update costs only its own segments."""

    def __init__(self, index: Index) -> None:
        self._index, self._lock = index, threading.Lock()
        self._snapshot: Snapshot | None = None
        self._segments: dict[object, list[_Row]] = {}
        self._collection = Collection(Folders(Path()), "", [])

    def now(self) -> Collection:
        """Return the newest collection."""
        with self._lock:
            return self._index.snapshots.read(self._follow)

    def _follow(self, components: Components) -> Collection:
        if (snapshot := components.snapshot) is not self._snapshot:
            layer, entries = components.layer(), snapshot.manifest.segments
            shared = snapshot.folders, snapshot.manifest.links
            keys = {n: (shared, entries[n].files) for n in layer.segments}
            self._segments = {
                key: self._segments.get(key) or list(_rows(layer, number))
                for number, key in keys.items()
            }
            version = short_hash(repr((snapshot.folders, snapshot.version)))
            if version != self._collection.version:
                rows = (row for segment in self._segments.values() for row in segment)
                self._collection = Collection(snapshot.folders, version, rows, snapshot.catalogue)
            self._snapshot = snapshot
        return self._collection
