"""From files to encoded pictures: the work that indexing does in parallel."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Floats, Shape
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.indexing.reconciler import Job, Outcome
from lookalike.indexing.staging import Known
from lookalike.indexing.writer import PageKey
from lookalike.interfaces.feature import Feature
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.reader import Pages, open_pages
from lookalike.store.catalogue import Version
from lookalike.store.codec import Codec
from lookalike.store.segment import Content, Encoded

MAX_CELLS = 4_000_000
"""In a picture's finest level."""
MEMORY_BYTES = 2_000_000_000
"""For all the pictures in hand. A larger picture is worked on alone."""


class _Allowance:
    """Lets threads hold only so many bytes at once, though always one picture."""

    def __init__(self, whole: int) -> None:
        self._whole = self._left = whole
        self._changed = threading.Condition()

    @contextmanager
    def taking(self, share: int) -> Iterator[None]:
        share = min(share, self._whole)
        with self._changed:
            self._changed.wait_for(lambda: self._left >= share)
            self._left -= share
        try:
            yield
        finally:
            with self._changed:
                self._left += share
                self._changed.notify_all()


class Documents:
    """Each thread's open file. Opening it for each page would take the square of its length."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[int, tuple[Version, Pages, ExitStack]] = {}

    def open(self, file: Version) -> Pages:
        """Return a file's pages, for this thread."""
        thread = threading.get_ident()
        if thread not in self._open or self._open[thread][0] != file:
            self.release()
            stack = ExitStack()
            document = stack.enter_context(open_pages(self._folder / file.name))
            self._open[thread] = file, document, stack
        return self._open[thread][1]

    def release(self) -> None:
        """Close this thread's file."""
        if held := self._open.pop(threading.get_ident(), None):
            held[2].close()

    def close(self) -> None:
        """Close every thread's."""
        while self._open:
            self._open.popitem()[1][2].close()


class Attempt(NamedTuple):
    """All that comes of a job."""

    outcome: Outcome
    encoded: Encoded | None
    """None unless its content was unknown."""
    further: list[Job]
    """The file's other pages, if this job found out about them."""


class Encoder:
    """Encodes the files of one folder."""

    def __init__(self, folder: Path, feature: Feature, min_size: int | None) -> None:
        self.folder, self.feature, self.min_size = folder, feature, min_size
        self._memory = _Allowance(MEMORY_BYTES)

    def __reduce__(self) -> tuple[type, tuple[Path, Feature, int | None]]:
        return Encoder, (self.folder, self.feature, self.min_size)

    def attempt(self, codec: Codec, known: Known, documents: Documents, job: Job) -> Attempt:
        """Encode a page, and make sure that the outcome is that of one version of its file."""
        encoded = None
        try:
            if not job.pages:  # the listing may be hours old
                job = job._replace(file=Version.of(self.folder, job.file.name))
            outcome, encoded = self._encode(job, codec, known, documents)
            if Version.of(self.folder, job.file.name) != job.file:
                outcome = Outcome(job, cause="changed while it was being read", passing=True)
        except OSError as error:
            outcome = Outcome(job, cause=plain_cause(error), passing=True)
        except MemoryError:
            outcome = Outcome(job, cause="not enough memory", passing=True)
        if not (outcome.content and outcome.job.pages > 1):
            documents.release()
        pages = range(0) if job.pages else range(2, outcome.job.pages + 1)
        further = [outcome.job._replace(page=page) for page in pages]
        return Attempt(outcome, encoded if outcome.content else None, further)

    def _encode(
        self, job: Job, codec: Codec, known: Known, documents: Documents
    ) -> tuple[Outcome, Encoded | None]:
        try:
            document = documents.open(job.file)
            if document.ours:
                return Outcome(job), None
            job = job._replace(pages=document.count)
            size = document.size(job.page)
            digest = job.digest or digest_of(self.folder / job.file.name)
            job = job._replace(digest=digest)
            content = Content(digest, job.page, self.min_size or 0)
            if content in known:
                return Outcome(job, content), None
            from lookalike.store.packing import pack

            with self._room_for(document, job.page) as shapes:
                words = pack(codec, self._pyramid(document, job.page, shapes))
        except PictureError as error:
            passing = isinstance(error.__cause__, MemoryError) or (
                isinstance(error.__cause__, OSError) and bool(error.__cause__.errno)
            )
            unnumbered = job.pages > 1 and not error.cause.startswith("page ")
            cause = f"page {job.page}: {error.cause}" if unnumbered else error.cause
            return Outcome(job, cause=cause, passing=passing), None
        return Outcome(job, content), Encoded(content, job.pages, size, shapes, words)

    def sample(self, count: int, source: PageKey) -> Floats:
        """Return a seeded sample of a page's cells, (n, channels). An unreadable page has none."""
        (name, page), channels = source, self.feature.traits.channels
        try:
            with (
                open_pages(self.folder / name) as document,
                self._room_for(document, page) as shapes,
            ):
                grids = self._pyramid(document, page, shapes)
                cells = np.concatenate([grid.reshape(-1, channels) for grid in grids])
                return cells[np.random.default_rng(0).permutation(len(cells))[:count]]
        except PictureError:
            return np.empty((0, channels), np.float32)

    @contextmanager
    def _room_for(self, document: Pages, page: int) -> Iterator[list[Shape]]:
        """Wait until there is memory for a page, and give the shapes of its levels."""
        traits, (width, height) = self.feature.traits, document.shown_size(page)
        shapes = traits.shapes(width, height, self.min_size)
        cells = [rows * columns for rows, columns in shapes]
        if cells[0] > MAX_CELLS:
            cause = f"too detailed at --min-size {self.min_size} (the limit is {MAX_CELLS:,} cells)"
            raise PictureError(document.name, cause)
        # The decoded page twice over, then each level's pixels and its cells in float32.
        each = 3 * traits.cell**2 + 4 * traits.channels
        with self._memory.taking(7 * width * height + each * sum(cells)):
            yield shapes

    def _pyramid(self, document: Pages, page: int, shapes: Sequence[Shape]) -> list[Floats]:
        traits = self.feature.traits
        picture = document.read(page, partial(traits.scale, min_size=self.min_size))
        grids = self.feature.pyramid(picture.pixels, shapes)
        for grid, shape in zip(grids, shapes, strict=True):
            if grid.shape != (*shape, traits.channels):
                raise LookalikeError(
                    f"The feature {self.feature.name!r} gave cells of shape {grid.shape},"
                    f" where its traits promise {(*shape, traits.channels)}."
                )
            if not np.isfinite(grid.max() + grid.min()):
                raise LookalikeError(
                    f"The feature {self.feature.name!r} gave cells that are not finite for"
                    f" {document.name}."
                )
        return grids
