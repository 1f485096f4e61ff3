"""From files to encoded pictures: the work that indexing does in parallel."""

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from lookalike.core.arrays import Arrays
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.folders import Folders
from lookalike.indexing.describers import Describer
from lookalike.indexing.reconciler import Job, Outcome
from lookalike.indexing.staging import Encoded, Known
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.reader import Pages, open_pages
from lookalike.store.files import Version
from lookalike.store.mapped import Content, Header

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

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._open: dict[int, tuple[Version, Pages, ExitStack]] = {}

    def open(self, file: Version) -> Pages:
        """Return a file's pages, for this thread."""
        thread = threading.get_ident()
        if thread not in self._open or self._open[thread][0] != file:
            self.release()
            stack = ExitStack()
            document = stack.enter_context(open_pages(self._folders / file.name))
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
    """Encodes the files of one folder. Each page is decoded once, for all the components."""

    def __init__(
        self, folders: Folders, describers: Mapping[str, Describer], min_size: int | None
    ) -> None:
        self.folders, self.describers, self.min_size = folders, describers, min_size
        self._memory = _Allowance(MEMORY_BYTES)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Encoder, (self.folders, self.describers, self.min_size)

    def attempt(self, known: Known, documents: Documents, job: Job) -> Attempt:
        """Encode a page, and make sure that the outcome is that of one version of its file."""
        encoded = None
        try:
            if not job.pages:  # the listing may be hours old
                job = job._replace(file=Version.of(self.folders, job.file.name))
            outcome, encoded = self._encode(job, known, documents)
            if Version.of(self.folders, job.file.name) != job.file:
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
        self, job: Job, known: Known, documents: Documents
    ) -> tuple[Outcome, Encoded | None]:
        try:
            document = documents.open(job.file)
            if document.ours:
                return Outcome(job), None
            job = job._replace(pages=document.count)
            size = document.size(job.page)
            digest = job.digest or digest_of(self.folders / job.file.name)
            job = job._replace(digest=digest)
            content = Content(digest, job.page, self.min_size or 0)
            if content in known:
                return Outcome(job, content), None
            described = self.describe(document, job.page, self.describers)
        except PictureError as error:
            passing = isinstance(error.__cause__, MemoryError) or (
                isinstance(error.__cause__, OSError) and bool(error.__cause__.errno)
            )
            unnumbered = job.pages > 1 and not error.cause.startswith("page ")
            cause = f"page {job.page}: {error.cause}" if unnumbered else error.cause
            return Outcome(job, cause=cause, passing=passing), None
        return Outcome(job, content), Encoded(Header(content, job.pages, size), described)

    def describe(self, document: Pages, page: int, names: Collection[str]) -> dict[str, Arrays]:
        """Return a page's arrays for these components, having waited until there is memory."""
        size, describers = document.shown_size(page), [self.describers[name] for name in names]
        # The decoded page twice over, and then what each describer works in, in turn.
        memory = 7 * size[0] * size[1] + max(each.memory(size) for each in describers)
        share = max(each.scale(size) for each in self.describers.values())
        with self._memory.taking(int(memory)):
            picture = document.read(page, lambda *_: share)
            try:
                return {name: self.describers[name].describe(picture, size) for name in names}
            except LookalikeError as error:
                raise LookalikeError(f"{document.name}: {error}") from error
