"""Change an index, one whole manifest at a time."""

import errno
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lookalike.compute.runners import Runner
from lookalike.core.arrays import Arrays
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.indexing.inverter import Inverter
from lookalike.indexing.staging import Bundles, Staging
from lookalike.store import bundles
from lookalike.store.files import FileList, Version, write_file_list
from lookalike.store.manifest import DRAFT, WORKSPACE, Manifest, SegmentEntry, write_manifest
from lookalike.store.mapped import Content, Header, Mapped
from lookalike.store.rows import RowBundle
from lookalike.store.segment import Pyramids

if TYPE_CHECKING:
    import filelock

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

    workspace = root / WORKSPACE
    try:
        workspace.mkdir(parents=True, exist_ok=True)
        with _locked(filelock.FileLock(workspace / "lock", blocking=False, fallback_to_soft=False)):
            if not (workspace / bundles.METADATA).exists():
                import zarr

                # zarr warns of stray files in a group, and does not look among an array's.
                zarr.create_array(workspace, shape=(0,), chunks=(1,), dtype="u1", compressors=None)
            yield
    except filelock.Timeout:
        raise LookalikeError(
            f"Another process is writing to {root}. Try again when it ends."
        ) from None
    except OSError as error:
        raise bundles.unwritable(root, error) from error


@contextmanager
def _locked(lock: "filelock.BaseFileLock") -> Iterator[None]:
    try:
        lock.acquire()
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        raise LookalikeError(
            f"The drive of {Path(lock.lock_file).parents[1]} has no file locks, so two updates"
            " could spoil the index. Keep it on another drive with `path=`."
        ) from None
    try:
        yield
    finally:
        lock.release()


class StoredPage(NamedTuple):
    """A page in the index."""

    file: Version
    content: Content
    pages: int
    """In the whole file."""
    size: tuple[int, int]


@dataclass(eq=False)
class LiveSegment:
    """A segment's bundles by component, and the pages that it serves."""

    bundles: dict[str, Mapped]
    stamps: dict[str, list[int]]
    files: str | None = None
    """None while `pages` differs from what is stored."""
    pages: dict[PageKey, tuple[Version, int]] = field(default_factory=dict)
    dead: list[int] = field(default_factory=list)
    """As `files` has them."""

    @property
    def headers(self) -> list[Header]:
        """By picture."""
        return next(iter(self.bundles.values())).headers

    @property
    def live(self) -> list[int]:
        """The pictures that any page shows."""
        return sorted({picture for _, picture in self.pages.values()})

    def note_dead(self) -> None:
        """Bring `dead` into step with `pages`."""
        self.dead = sorted(set(range(len(self.headers))).difference(self.live))

    def rows(self, name: str) -> RowBundle | None:
        """Return a component's bundle, if that is of rows."""
        return bundle if isinstance(bundle := self.bundles.get(name), RowBundle) else None

    @property
    def bytes(self) -> int:
        """How many it takes."""
        return sum(stamp[0] for stamp in self.stamps.values())

    @property
    def dead_share(self) -> float:
        """How much of it no page shows, judged by its cells if it has any."""
        cells = np.ones(len(self.headers), np.int64)
        if pyramids := [each for each in self.bundles.values() if isinstance(each, Pyramids)]:
            starts, stops = pyramids[0].spans(np.arange(len(cells)))
            cells += stops - starts
        return float(1 - cells[self.live].sum() / cells.sum())


class Writer:
    """The index as it will be at the next commit. The caller holds the lock.

    A commit writes and syncs new bundles, then replaces the manifest, then deletes old bundles.
    So a crash at any moment leaves the last committed index, and litter that the next sweeps up.

    kinds : by component, the class of its bundles
    folder : where this update stages its segments
    inverters : for the matchers that have inverted files
    shown : what searches go on seeing until `publish`, while commits go to a draft
    thorough : whether to check all the cells, and not only those whose stamp has changed
    """

    def __init__(
        self,
        root: Path,
        manifest: Manifest,
        kinds: Mapping[str, type[Mapped]],
        folder: Path,
        *,
        inverters: Sequence[Inverter] = (),
        shown: Manifest | None = None,
        thorough: bool = False,
    ) -> None:
        self.root, self.manifest, self._shown = root, manifest, shown
        self.staging = Staging(folder, kinds, SEGMENT_BYTES, SEGMENT_SECONDS)
        self._inverters, self.repaired = inverters, sum(each.repaired for each in inverters)
        self.contents: dict[Content, tuple[LiveSegment, int]] = {}
        self.segments: list[LiveSegment] = []
        self._homes: dict[PageKey, LiveSegment] = {}
        for entry in manifest.segments:
            self._adopt(entry, thorough)
        self._committed, self._added = time.monotonic(), 0

    def _adopt(self, entry: SegmentEntry, thorough: bool) -> None:
        """Take in whatever is whole of a stored segment."""
        segment = LiveSegment({}, {}, entry.files)
        for name, stored in entry.bundles.items():
            with self._repairing():
                bundle = self.staging.kinds[name](self.root / stored, stay_mapped=False)
                stamp, _ = bundle.stamp(), bundle.pictures  # reading its tables checks them
                if thorough or stamp != entry.stamps[name]:
                    bundle.check()
                segment.bundles[name], segment.stamps[name] = bundle, stamp
        if not segment.bundles:
            return
        self._enter(segment)  # first, so that its cells are used if only its file list is damaged
        with self._repairing():
            for file, picture in FileList(self.root / entry.files).versions():
                content = segment.headers[picture].content
                segment.pages[file.name, content.page] = file, picture
                # Two workers may each have stored it. Identical files must share the live one.
                self.contents[content] = segment, picture
        segment.note_dead()
        self._homes |= dict.fromkeys(segment.pages, segment)

    @contextmanager
    def _repairing(self) -> Iterator[None]:
        try:
            yield
        except DamageError:
            self.repaired += 1

    def _enter(self, segment: LiveSegment) -> set[Content]:
        self.segments.append(segment)
        contents = enumerate(header.content for header in segment.headers)
        new = {content: (segment, at) for at, content in contents if content not in self.contents}
        self.contents |= new
        return set(new)

    def stored(self) -> Iterator[StoredPage]:
        """Yield every page."""
        for segment in self.segments:
            headers = segment.headers
            yield from (
                StoredPage(file, *headers[picture]) for file, picture in segment.pages.values()
            )

    def add(self, staged: Bundles) -> set[Content]:
        """Move a staged segment into the index, and return the contents that are new."""
        self._take(segment := LiveSegment({}, {}), staged)
        return self._enter(segment)

    def fill(self, segment: LiveSegment, name: str, pictures: Mapping[int, Arrays]) -> None:
        """Give one component's bundle in a segment some pictures that it lacks."""
        every = range(len(segment.headers))
        held = segment.bundles[name].described(every) if name in segment.bundles else None
        described = [pictures.get(at, held[at] if held else None) for at in every]
        written = self.staging.kinds[name].write(self.staging.folder, segment.headers, described)
        self._take(segment, {name: written})

    def _take(self, segment: LiveSegment, staged: Bundles) -> None:
        for name, written in staged.items():
            path = bundles.move(self.staging.folder / written, self.root / written)
            segment.bundles[name] = self.staging.kinds[name](path, stay_mapped=False)
            segment.stamps[name] = segment.bundles[name].stamp()
        bundles.sync(self.root)
        self._added += 1

    def forget(self, contents: Iterable[Content]) -> None:
        """Have these computed again. Until then, their pages keep the cells that they have."""
        for content in contents:
            self.contents.pop(content, None)

    def link(self, file: Version, content: Content) -> None:
        """Record that a page of this file shows content that the index has."""
        key = file.name, content.page
        self.drop(key)
        segment, picture = self.contents[content]
        segment.pages[key], segment.files = (file, picture), None
        self._homes[key] = segment

    def drop(self, key: PageKey) -> None:
        """Forget a page. Its cells stay until `compact`."""
        if segment := self._homes.pop(key, None):
            del segment.pages[key]
            segment.files = None

    def commit_if_due(self) -> None:
        """Commit if there is as much new work as a crash may lose."""
        late = time.monotonic() - self._committed > SEGMENT_SECONDS
        if late or self._added > _MOST_LOST * len(self.segments):
            self.commit()

    def commit(self, *, last: bool = False) -> None:
        """Make every change so far durable, and delete the bundles that nothing refers to."""
        self.manifest.segments, live = [], set(self._shown.bundles if self._shown else ())
        for segment in self.segments:
            names = {name: bundle.path.name for name, bundle in segment.bundles.items()}
            live.update(names.values())
            if segment.pages:
                if not segment.files:
                    segment.files = write_file_list(self.root, list(segment.pages.values()))
                    segment.note_dead()
                self.manifest.segments.append(
                    SegmentEntry(
                        segment.files, len(segment.pages), names, segment.stamps, segment.dead
                    )
                )
        pages = sum(entry.pages for entry in self.manifest.segments)
        for inverter in self._inverters:
            rows = (segment.rows(inverter.name) for segment in self.segments if segment.pages)
            inverter.keep_up(list(filter(None, rows)), pages, finish=last)
        write_manifest(self.root, self.manifest, draft=self._shown is not None)
        if self._shown is None:
            (self.root / DRAFT).unlink(missing_ok=True)
        bundles.sweep(self.root, live | self.manifest.bundles)
        self._committed, self._added = time.monotonic(), 0

    def publish(self) -> None:
        """Commit, and let searches see it."""
        self._shown = None
        self.commit(last=True)

    def compact(self, runner: Runner) -> None:
        """Copy the live pictures out of segments that have dead ones, or are many and small.

        It is the last change to be made, since content that no page shows is lost.
        """
        self.segments = [segment for segment in self.segments if segment.pages]
        self.commit()  # whole segments go first, which makes room for the copies
        groups = list(self._worth_copying())
        sources = deque(
            [({name: b.path for name, b in each.bundles.items()}, each.live) for each in group]
            for group in groups
        )
        with closing(runner.stream(self.staging.copy, sources, runner.slots)) as copies:
            for group, staged in zip(groups, copies, strict=True):
                pages = [
                    (file, segment.headers[picture].content)
                    for segment in group
                    for file, picture in segment.pages.values()
                ]
                self.forget(content for _, content in pages)
                self.add(staged)
                for file, content in pages:
                    self.link(file, content)
                self.segments = [segment for segment in self.segments if segment.pages]
                self.commit_if_due()
        self.commit()

    def _worth_copying(self) -> Iterator[list[LiveSegment]]:
        """Yield segments in groups, each of whose live pictures fill about one."""
        small = {segment for segment in self.segments if segment.bytes < SEGMENT_BYTES // 4}
        group, size = list[LiveSegment](), 0.0
        for segment in self.segments:
            dead = segment.dead_share
            crowded = segment in small and (dead or len(small) > _MOST_SMALL_SEGMENTS)
            if dead > _MOST_DEAD or crowded:
                group.append(segment)
                size += segment.bytes * (1 - dead)
            if size >= SEGMENT_BYTES:
                yield group
                group, size = [], 0
        if group:
            yield group
