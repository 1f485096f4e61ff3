"""Change an index, one whole manifest at a time."""

import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lookalike.errors import DamageError
from lookalike.index import bundles
from lookalike.index.catalogue import Catalogue, write_catalogue
from lookalike.index.codec import Codec
from lookalike.index.manifest import Manifest, SegmentEntry, write_manifest
from lookalike.index.segment import Content, Encoded, Segment, write_segment
from lookalike.pictures.listing import File

SEGMENT_BYTES = 64 << 20
SEGMENT_SECONDS = 60
_MOST_SMALL_SEGMENTS = 8

PageKey = tuple[str, int]
"""A file's name and a page."""


@dataclass(eq=False)
class _Shelf:
    """A segment, or the pictures that will be the next one, and the pages that it serves."""

    segment: Segment | None = None
    catalogue: str | None = None
    """None while `pages` differs from what is stored."""
    pages: dict[PageKey, tuple[File, int]] = field(default_factory=dict)
    stamp: list[int] = field(default_factory=list)


class Writer:
    """The index as it will be at the next commit. The caller holds the lock.

    A commit writes and syncs new bundles, then replaces the manifest, then deletes old bundles.
    So a crash at any moment leaves the last committed index, and litter that the next sweeps up.
    """

    def __init__(self, root: Path, manifest: Manifest, codec: Codec) -> None:
        self.root, self.manifest, self.codec = root, manifest, codec
        self.repaired = 0
        self.contents: dict[Content, tuple[_Shelf, int]] = {}
        self._homes: dict[PageKey, _Shelf] = {}
        self._shelves: list[_Shelf] = []
        for entry in manifest.segments:
            try:
                self._adopt(entry)
            except DamageError:
                self.repaired += 1
        self._begin_segment()

    def _adopt(self, entry: SegmentEntry) -> None:
        segment = Segment(self.root / entry.cells, self.codec, stay_mapped=False)
        stamp, contents = segment.stamp(), segment.contents
        if stamp != entry.stamp:
            segment.words(*segment.spans(np.arange(len(contents))))
        shelf = _Shelf(segment, entry.catalogue, stamp=stamp)
        self._shelves.append(shelf)
        self.contents |= {content: (shelf, picture) for picture, content in enumerate(contents)}
        for file, picture in Catalogue(self.root / entry.catalogue):
            shelf.pages[file.name, contents[picture].page] = file, picture
        self._homes |= dict.fromkeys(shelf.pages, shelf)

    def _begin_segment(self) -> None:
        self._next, self._pending, self._bytes = _Shelf(), list[Encoded](), 0
        self._begun = time.monotonic()

    @property
    def pages(self) -> list[PageKey]:
        """Every page that is indexed."""
        return list(self._homes)

    def stored(self, key: PageKey) -> tuple[File, Content, int] | None:
        """Return a committed page's file as it was indexed, its content, and the file's pages."""
        shelf = self._homes.get(key)
        if shelf is None or shelf.segment is None:
            return None
        file, picture = shelf.pages[key]
        return file, shelf.segment.contents[picture], int(shelf.segment.pictures["pages"][picture])

    def add(self, encoded: Encoded) -> None:
        """Put a picture in the segment that is being filled."""
        self.contents[encoded.content] = self._next, len(self._pending)
        self._pending.append(encoded)
        self._bytes += encoded.words.nbytes

    def link(self, file: File, content: Content) -> None:
        """Record that a page of this file shows content that the index has."""
        key = file.name, content.page
        self.drop(key)
        shelf, picture = self.contents[content]
        shelf.pages[key], shelf.catalogue = (file, picture), None
        self._homes[key] = shelf

    def drop(self, key: PageKey) -> None:
        """Forget a page. Its cells stay until `compact`."""
        if shelf := self._homes.pop(key, None):
            del shelf.pages[key]
            shelf.catalogue = None

    @property
    def is_due(self) -> bool:
        """Whether the segment in progress holds as much work as a crash may lose."""
        return self._bytes >= SEGMENT_BYTES or time.monotonic() - self._begun > SEGMENT_SECONDS

    def commit(self) -> None:
        """Make every change so far visible and durable."""
        if self._pending:
            segment = self._next.segment = write_segment(self.root, self.codec, self._pending)
            self._next.stamp = segment.stamp()
            self._shelves.append(self._next)
        self._begin_segment()
        self.manifest.segments = []
        for shelf in self._shelves:
            if shelf.segment and shelf.pages:
                rows = list(shelf.pages.values())
                shelf.catalogue = shelf.catalogue or write_catalogue(self.root, rows)
                entry = SegmentEntry(
                    shelf.segment.path.name, shelf.catalogue, len(rows), shelf.stamp
                )
                self.manifest.segments.append(entry)
        write_manifest(self.root, self.manifest)
        self.sweep()

    def sweep(self) -> None:
        """Delete the bundles that nothing refers to."""
        live = self.manifest.bundles | {s.segment.path.name for s in self._shelves if s.segment}
        for path in self.root.iterdir():
            if bundles.NAME.fullmatch(path.name) and path.name not in live:
                # Windows keeps a file that a search has mapped. A later sweep gets it.
                shutil.rmtree(path, ignore_errors=True)

    def compact(self) -> None:
        """Copy the live pictures out of segments that have dead ones, or are many and small."""
        stored = [(shelf, shelf.segment) for shelf in self._shelves if shelf.segment]
        small = [shelf for shelf, _ in stored if shelf.stamp[0] < SEGMENT_BYTES // 4]
        for shelf, segment in stored:
            live = {picture for _, picture in shelf.pages.values()}
            crowded = shelf in small and len(small) > _MOST_SMALL_SEGMENTS
            if crowded or len(live) < len(segment.contents):
                for picture in sorted(live):
                    self.add(segment.encoded(picture))
                for file, picture in list(shelf.pages.values()):
                    self.link(file, segment.contents[picture])
                self._shelves.remove(shelf)
                if self.is_due:
                    self.commit()

    def sizes(self) -> list[tuple[int, int]]:
        """Return the width and height of each picture."""
        tables = [shelf.segment.pictures for shelf in self._shelves if shelf.segment]
        stored = [size for table in tables for size in table[["width", "height"]].tolist()]
        return stored + [picture.size for picture in self._pending]
