"""All that the page can do with an index, as plain calls that take ids."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lookalike import formats
from lookalike.api import Index
from lookalike.core.arrays import Floats
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, Query
from lookalike.search.matches import whole_pixels
from lookalike.web import previews, uploads
from lookalike.web.asking import Ask, Place
from lookalike.web.collection import Entry, Follower, UnknownError
from lookalike.web.originals import Originals, checked

_QUIET = 2.0  # seconds after a search in which another is likely


class Desk:
    """An index, with what is kept to make it quick to use. Threads can share it."""

    def __init__(self, index: Index, preview_bytes: int = previews.LIMIT) -> None:
        self.index = index
        self.collection = Follower(index).now
        self.uploads = uploads.Uploads()
        self.originals = Originals()
        self.previews = previews.Previews(index.path, self.originals, preview_bytes)
        self._jobs: list[None] = []  # a count that threads can change without a lock
        self._last_job = -math.inf

    @property
    def is_idle(self) -> bool:
        """Whether work that nobody waits for may use the CPU."""
        return not self._jobs and time.monotonic() - self._last_job > _QUIET

    def entry(self, id: str) -> Entry:
        """Return a picture of the collection, or an uploaded one."""
        return self.uploads.entry(id) if uploads.is_upload(id) else self.collection().entry(id)

    def neighbours(self, entry: Entry) -> list[str | None]:
        """Return the ids of the pictures before and after one."""
        if uploads.is_upload(entry.id):
            return uploads.neighbours(entry)
        return self.collection().neighbours(entry.id)

    def expect(self, id: str) -> None:
        """Get ready for a search from a picture, on which the user is about to draw."""
        with self._busy():
            self.originals.hold(self.entry(id))

    def search(
        self, ask: Ask, progress: Progress = silent
    ) -> tuple[list[tuple[Entry, Hit]], list[str]]:
        """Return each hit with its picture, and notes for the user."""
        with self._busy():
            query, notes = self._query(ask, progress)
            hits = self.index.search(query, progress=progress, **ask.options)
        collection = self.collection()
        found = [(collection.named(hit.image, hit.page), hit) for hit in hits]
        # An update may have removed or replaced a picture since it was scanned.
        current = [(entry, hit) for entry, hit in found if entry and entry.size == hit.size]
        return current, [*hits.notes, *notes]

    def explain(self, ask: Ask, progress: Progress = silent) -> tuple[Floats, tuple[float, float]]:
        """Return what each cell adds to one hit's score, and the object's extent in cells."""
        if len(ask.hits) != 1:
            raise LookalikeError(f"Give one hit to explain, in 'hits'; got {len(ask.hits)}.")
        with self._busy():
            checked(self._indexed(ask.hits[0].id))
            examination = self.index.examine(self._query(ask, progress)[0], **ask.options)
            return examination.contributions(self._hit(ask.hits[0], "")), examination.view.extent

    def export(self, ask: Ask, format: str) -> tuple[bytes, list[str]]:
        """Return the hits that the client holds, which are what the user saw, and notes.

        Marks are a user's work, so a picture that has gone costs only its own part of the file.
        """
        name, notes, hits, examples = ask.name, list[str](), [], {}
        with suppress(UnknownError):
            name = name or _query_name(self.entry(ask.id))
        name = name or "query"
        for place in ask.hits:
            with _noting(notes, "A match was left out"):
                if format in formats.PIXEL_FORMATS:
                    checked(self._indexed(place.id))
                hits.append(self._hit(place, name))
        if notes and not hits:
            raise UnknownError(f"There is nothing to download. {notes[0]}")
        if format in formats.ILLUSTRATED_FORMATS:
            with _noting(notes, "The query was left out"):
                examples[name] = self.originals.region(self.entry(ask.id), ask.box, 480)
        content, more = formats.render_with_notes(Hits(hits, [name]), format, examples)
        return content, notes + more

    def _indexed(self, id: str) -> Entry:
        return self.collection().entry(id)

    def _hit(self, place: Place, query: str) -> Hit:
        entry = self._indexed(place.id)
        assert isinstance(entry.source, Path)
        box = whole_pixels(place.box, entry.size)
        hit = Hit(query, entry.file.name, box, place.score, entry.source, entry.size, entry.page)
        return replace(hit, mirrored=place.mirrored, angle=place.angle)

    def _query(self, ask: Ask, progress: Progress) -> tuple[Query, list[str]]:
        entry, notes = self.entry(ask.id), list[str]()
        image = self.originals.hold(entry)
        page = entry.page if isinstance(image, Path | bytes) else 1
        query = Query([Example(image, ask.box, page)], name=_query_name(entry))

        def examples(places: list[Place]) -> Iterator[Example]:
            traits = self.index._read(lambda snapshot: snapshot.feature.traits)
            for done, place in enumerate(places):
                progress("Reading marks", done, len(places))
                with _noting(notes, "A mark was not used"):
                    example = Example.of(self._hit(place, query.name))
                    yield self.originals.example(self._indexed(place.id), example, traits)

        return query.with_feedback(examples(ask.right), examples(ask.wrong)), notes

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._jobs.append(None)
        try:
            yield
        finally:
            self._last_job = time.monotonic()
            self._jobs.pop()


def _query_name(entry: Entry) -> str:
    return entry.file.name.rpartition("/")[2]


@contextmanager
def _noting(notes: list[str], loss: str) -> Iterator[None]:
    """Go on without a picture that has gone or changed, and say so once."""
    try:
        yield
    except (UnknownError, PictureError) as error:
        gone = isinstance(error, UnknownError)
        note = f"{loss}, as its picture has left the collection." if gone else f"{loss}. {error}"
        if note not in notes:
            notes.append(note)
