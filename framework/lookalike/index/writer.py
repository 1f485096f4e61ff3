"""Change an index, one whole manifest at a time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.errors import DamageError, LookalikeError
from lookalike.index import bundles
from lookalike.index.catalogue import Catalogue, Version, write_catalogue
from lookalike.index.codec import Codec
from lookalike.index.manifest import DESK, DRAFT, Manifest, SegmentEntry, write_manifest
from lookalike.index.segment import Content, Encoded, Segment, write_segment

SEGMENT_BYTES = 64 << 20
SEGMENT_SECONDS = 60
_MOST_SMALL_SEGMENTS = 8
_MOST_DEAD = 1 / 16
"""Of a large segment's cells. Below it, a few deletions would have the whole index copied."""

PageKey = tuple[str, int]
"""A file's name and a page."""


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Hold an index's one writer lock, and explain a failure to write."""
    import filelock

    desk = root / DESK
    try:
        desk.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(desk / "lock", blocking=False):
            if not (desk / bundles.METADATA).exists():
                import zarr

                # zarr warns of stray files in a group, and does not look among an array's.
                zarr.create_array(desk, shape=(0,), chunks=(1,), dtype="u1", compressors=None)
            yield
    except filelock.Timeout:
        raise LookalikeError(
            f"Another process is writing to {root}. Try again when it ends."
        ) from None
    except OSError as error:
        raise bundles.unwritable(root, error) from error


class Stored(NamedTuple):
    """A page in the index."""

    file: Version
    content: Content
    pages: int
    """In the whole file."""
    size: tuple[int, int]


@dataclass(eq=False)
class _Shelf:
    """A segment, or the pictures that will be the next one, and the pages that it serves."""

    segment: Segment | None = None
    catalogue: str | None = None
    """None while `pages` differs from what is stored."""
    pages: dict[PageKey, tuple[Version, int]] = field(default_factory=dict)
    stamp: list[int] = field(default_factory=list)


class Writer:
    """The index as it will be at the next commit. The caller holds the lock.

    A commit writes and syncs new bundles, then replaces the manifest, then deletes old bundles.
    So a crash at any moment leaves the last committed index, and litter that the next sweeps up.

    shown : what searches go on seeing until `publish`, while commits go to a draft
    thorough : whether to check all the cells, and not only those whose stamp has changed
    """

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        codec: Codec,
        *,
        shown: Manifest | None = None,
        thorough: bool = False,
    ) -> None:
        self.root, self.manifest, self.codec, self._shown = root, manifest, codec, shown
        self.repaired = 0
        self.contents: dict[Content, tuple[_Shelf, int]] = {}
        self._homes: dict[PageKey, _Shelf] = {}
        self._shelves: list[_Shelf] = []
        for entry in manifest.segments:
            try:
                self._adopt(entry, thorough)
            except DamageError:
                self.repaired += 1
        self._begin_segment()

    def _adopt(self, entry: SegmentEntry, thorough: bool) -> None:
        segment = Segment(self.root / entry.cells, self.codec, stay_mapped=False)
        stamp, contents = segment.stamp(), segment.contents
        if thorough or stamp != entry.stamp:
            segment.words(*segment.spans(np.arange(len(contents))), self.codec.planes)
        # The cells come first, so that they are used again if only the catalogue is damaged.
        shelf = _Shelf(segment, entry.catalogue, stamp=stamp)
        self._shelves.append(shelf)
        self.contents |= {content: (shelf, picture) for picture, content in enumerate(contents)}
        for file, picture in Catalogue(self.root / entry.catalogue).versions():
            shelf.pages[file.name, contents[picture].page] = file, picture
        self._homes |= dict.fromkeys(shelf.pages, shelf)

    def _begin_segment(self) -> None:
        self._next, self._pending, self._bytes = _Shelf(), list[Encoded](), 0
        self._begun = time.monotonic()

    def stored(self) -> Iterator[Stored]:
        """Yield every page, except those of the segment in progress."""
        for shelf in self._shelves:
            if segment := shelf.segment:
                facts = segment.pictures[["pages", "width", "height"]].tolist()
                for file, picture in shelf.pages.values():
                    pages, width, height = facts[picture]
                    yield Stored(file, segment.contents[picture], pages, (width, height))

    def add(self, encoded: Encoded) -> None:
        """Put a picture in the segment that is being filled."""
        self.contents[encoded.content] = self._next, len(self._pending)
        self._pending.append(encoded)
        self._bytes += encoded.words.nbytes

    def link(self, file: Version, content: Content) -> None:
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

    def commit_if_due(self) -> None:
        """Commit if the segment in progress holds as much work as a crash may lose."""
        if self._bytes >= SEGMENT_BYTES or time.monotonic() - self._begun > SEGMENT_SECONDS:
            self.commit()

    def commit(self) -> None:
        """Make every change so far durable."""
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
        write_manifest(self.root, self.manifest, draft=self._shown is not None)
        if self._shown is None:
            (self.root / DRAFT).unlink(missing_ok=True)
        self.sweep()

    def publish(self) -> None:
        """Commit, and let searches see it."""
        self._shown = None
        self.commit()

    def sweep(self) -> None:
        """Delete the bundles that nothing refers to."""
        live = self.manifest.bundles | {s.segment.path.name for s in self._shelves if s.segment}
        bundles.sweep(self.root, live | (self._shown.bundles if self._shown else set()))

    def compact(self) -> None:
        """Copy the live pictures out of segments that have dead ones, or are many and small.

        It is the last change to be made, since content that no page shows is lost.
        """
        self._shelves = [shelf for shelf in self._shelves if shelf.pages]
        self.commit()  # whole segments go first, which makes room for the copies
        small = {shelf for shelf in self._shelves if shelf.stamp[0] < SEGMENT_BYTES // 4}
        for shelf, segment in [(s, s.segment) for s in self._shelves if s.segment]:
            live = sorted({picture for _, picture in shelf.pages.values()})
            starts, stops = segment.spans(np.arange(len(segment.contents)))
            dead = np.delete(stops - starts, live).sum() / stops[-1]
            if dead > _MOST_DEAD or (
                shelf in small and (dead or len(small) > _MOST_SMALL_SEGMENTS)
            ):
                for picture in live:
                    self.add(segment.encoded(picture))
                for file, picture in list(shelf.pages.values()):
                    self.link(file, segment.contents[picture])
                self._shelves.remove(shelf)
                self.commit_if_due()
        self.commit()
