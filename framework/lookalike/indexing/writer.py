"""Change an index, one whole manifest at a time."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.compute.runners import Runner
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.indexing.staging import Staging
from lookalike.store import bundles
from lookalike.store.catalogue import Catalogue, Version, write_catalogue
from lookalike.store.codec import Codec
from lookalike.store.manifest import DESK, DRAFT, Manifest, SegmentEntry, write_manifest
from lookalike.store.segment import Content, Segment

SEGMENT_BYTES = 64 << 20
SEGMENT_SECONDS = 60
_MOST_LOST = 1 / 1000
"""Of the segments, beyond the one in progress. A commit's cost grows with their number."""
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
    """A segment, and the pages that it serves."""

    segment: Segment
    stamp: list[int]
    catalogue: str | None = None
    """None while `pages` differs from what is stored."""
    pages: dict[PageKey, tuple[Version, int]] = field(default_factory=dict)

    @property
    def live(self) -> list[int]:
        """The pictures that any page shows."""
        return sorted({picture for _, picture in self.pages.values()})


class Writer:
    """The index as it will be at the next commit. The caller holds the lock.

    A commit writes and syncs new bundles, then replaces the manifest, then deletes old bundles.
    So a crash at any moment leaves the last committed index, and litter that the next sweeps up.

    folder : where this update stages its segments
    shown : what searches go on seeing until `publish`, while commits go to a draft
    thorough : whether to check all the cells, and not only those whose stamp has changed
    """

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        codec: Codec,
        folder: Path,
        *,
        shown: Manifest | None = None,
        thorough: bool = False,
    ) -> None:
        self.root, self.manifest, self.codec, self._shown = root, manifest, codec, shown
        self.staging = Staging(folder, codec, SEGMENT_BYTES, SEGMENT_SECONDS)
        self.repaired = 0
        self.contents: dict[Content, tuple[_Shelf, int]] = {}
        self._homes: dict[PageKey, _Shelf] = {}
        self._shelves: list[_Shelf] = []
        for entry in manifest.segments:
            try:
                self._adopt(entry, thorough)
            except DamageError:
                self.repaired += 1
        self._committed, self._added = time.monotonic(), 0

    def _adopt(self, entry: SegmentEntry, thorough: bool) -> None:
        segment = Segment(self.root / entry.cells, self.codec, stay_mapped=False)
        stamp, contents = segment.stamp(), segment.contents
        if thorough or stamp != entry.stamp:
            segment.words(*segment.spans(np.arange(len(contents))), self.codec.planes)
        # The cells come first, so that they are used again if only the catalogue is damaged.
        shelf = _Shelf(segment, stamp, entry.catalogue)
        self._shelve(shelf)
        for file, picture in Catalogue(self.root / entry.catalogue).versions():
            shelf.pages[file.name, contents[picture].page] = file, picture
            # Two workers may each have stored it. Identical files must share the live one.
            self.contents[contents[picture]] = shelf, picture
        self._homes |= dict.fromkeys(shelf.pages, shelf)

    def _shelve(self, shelf: _Shelf) -> set[Content]:
        self._shelves.append(shelf)
        pictures = enumerate(shelf.segment.contents)
        new = {content: (shelf, at) for at, content in pictures if content not in self.contents}
        self.contents |= new
        return set(new)

    def stored(self) -> Iterator[Stored]:
        """Yield every page."""
        for shelf in self._shelves:
            segment = shelf.segment
            facts = segment.pictures[["pages", "width", "height"]].tolist()
            for file, picture in shelf.pages.values():
                pages, width, height = facts[picture]
                yield Stored(file, segment.contents[picture], pages, (width, height))

    def add(self, name: str) -> set[Content]:
        """Move a staged segment into the index, and return the contents that are new."""
        path = bundles.move(self.staging.folder / name, self.root / name)
        bundles.sync(self.root)
        segment = Segment(path, self.codec, stay_mapped=False)
        self._added += 1
        return self._shelve(_Shelf(segment, segment.stamp()))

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
        """Commit if there is as much new work as a crash may lose."""
        late = time.monotonic() - self._committed > SEGMENT_SECONDS
        if late or self._added > _MOST_LOST * len(self._shelves):
            self.commit()

    def commit(self) -> None:
        """Make every change so far durable."""
        self.manifest.segments = []
        for shelf in self._shelves:
            if shelf.pages:
                if not shelf.catalogue:
                    shelf.catalogue = write_catalogue(self.root, list(shelf.pages.values()))
                name, pages = shelf.segment.path.name, len(shelf.pages)
                entry = SegmentEntry(name, shelf.catalogue, pages, shelf.stamp)
                self.manifest.segments.append(entry)
        write_manifest(self.root, self.manifest, draft=self._shown is not None)
        if self._shown is None:
            (self.root / DRAFT).unlink(missing_ok=True)
        self.sweep()
        self._committed, self._added = time.monotonic(), 0

    def publish(self) -> None:
        """Commit, and let searches see it."""
        self._shown = None
        self.commit()

    def sweep(self) -> None:
        """Delete the bundles that nothing refers to."""
        live = self.manifest.bundles | {s.segment.path.name for s in self._shelves}
        bundles.sweep(self.root, live | (self._shown.bundles if self._shown else set()))

    def compact(self, runner: Runner) -> None:
        """Copy the live pictures out of segments that have dead ones, or are many and small.

        It is the last change to be made, since content that no page shows is lost.
        """
        self._shelves = [shelf for shelf in self._shelves if shelf.pages]
        self.commit()  # whole segments go first, which makes room for the copies
        groups = list(self._worth_copying())
        sources = deque([(shelf.segment.path, shelf.live) for shelf in group] for group in groups)
        with closing(runner.stream(self.staging.copy, sources, runner.slots)) as copies:
            for group, name in zip(groups, copies, strict=True):
                pages = [
                    (file, shelf.segment.contents[picture])
                    for shelf in group
                    for file, picture in shelf.pages.values()
                ]
                for _, content in pages:
                    self.contents.pop(content, None)
                self.add(name)
                for file, content in pages:
                    self.link(file, content)
                self._shelves = [shelf for shelf in self._shelves if shelf.pages]
                self.commit_if_due()
        self.commit()

    def _worth_copying(self) -> Iterator[list[_Shelf]]:
        """Yield shelves in groups, each of whose live pictures fill about one segment."""
        small = {shelf for shelf in self._shelves if shelf.stamp[0] < SEGMENT_BYTES // 4}
        group, size = list[_Shelf](), 0
        for shelf in self._shelves:
            starts, stops = shelf.segment.spans(np.array(shelf.live))
            live = int(np.sum(stops - starts))
            _, (cells,) = shelf.segment.spans(np.array([-1]))
            if cells - live > _MOST_DEAD * cells or (
                shelf in small and (live < cells or len(small) > _MOST_SMALL_SEGMENTS)
            ):
                group.append(shelf)
                size += 4 * self.codec.planes * live
            if size >= SEGMENT_BYTES:
                yield group
                group, size = [], 0
        if group:
            yield group
