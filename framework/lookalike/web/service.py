"""All that the page can do with an index, as plain calls that take ids."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from lookalike import formats
from lookalike.api import Index
from lookalike.core.arrays import Floats
from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, Query
from lookalike.interfaces.matcher import Matcher
from lookalike.labels.annotations import label_name
from lookalike.labels.store import Labels
from lookalike.search.confidence import is_weak
from lookalike.search.hits import whole_pixels
from lookalike.web import previews, uploads
from lookalike.web.collection import Entry, LiveCollection, UnknownPictureError, key_of
from lookalike.web.originals import OriginalReader
from lookalike.web.provenances import ProvenanceStore
from lookalike.web.requests import HitReference, SearchRequest

_QUIET = 2.0  # seconds after a search in which another is likely
_GLANCE = 0.05  # seconds


class Found(NamedTuple):
    """A hit, with its picture."""

    entry: Entry
    hit: Hit
    weak: bool
    copies: list[Entry]
    """The first of its duplicates."""


class SearchService:
    """An index, with what is kept to make it quick to use. Threads can share it."""

    def __init__(self, index: Index, preview_bytes: int = previews.LIMIT) -> None:
        self.index = index
        self.collection = LiveCollection(index).now
        self.labels = Labels(index)
        self.uploads = uploads.UploadStore()
        self.provenances = ProvenanceStore()
        self.originals = OriginalReader()
        self.previews = previews.PreviewCache(index.path, self.originals, preview_bytes)
        self._jobs: list[None] = []  # a count that threads can change without a lock
        self._last_job = -math.inf

    @property
    def is_idle(self) -> bool:
        """Whether work that nobody waits for may use the CPU."""
        return not self._jobs and time.monotonic() - self._last_job > _QUIET

    def await_searches(self) -> None:
        """Return once no search is running."""
        while self._jobs:
            time.sleep(_GLANCE)

    def entry(self, id: str, page: int | None = None) -> Entry:
        """Return a picture of the collection or an uploaded one, or another page of its file."""
        if not uploads.is_upload(id):
            return self.collection().entry(id, page)
        with suppress(UnknownPictureError):
            return self.uploads.entry(id, page)
        with self.labels.reading() as now:
            for content, name in now.files():
                if uploads.id_of(content, name, int(id.partition("-")[2])) == id:
                    self.uploads.add(name, now.file(content) or b"")
        return self.uploads.entry(id, page)

    def neighbours(self, entry: Entry, filter: str) -> list[str | None]:
        """Return the ids of the pictures before and after one."""
        if uploads.is_upload(entry.id):
            return uploads.neighbours(entry)
        return self.collection().neighbours(entry.id, filter)

    def matchers(self) -> list[str]:
        """Return the names of the index's matchers."""
        return self.index.snapshots.read(lambda components: components.names(Matcher))

    def expect(self, id: str) -> None:
        """Decode a picture on which the user is about to draw, or say why it cannot be."""
        with self._busy():
            self.originals.hold(self.entry(id))

    def upload(self, name: str, data: bytes) -> Entry:
        """Keep a file from elsewhere, and return its first page if that can be decoded."""
        entry = self.uploads.add(name, data)
        self.expect(entry.id)
        return entry

    def search(
        self, search: SearchRequest, progress: Progress = silent
    ) -> tuple[list[Found], list[str], str]:
        """Return the hits, notes for the user, and the token of the search's record."""
        with self._busy():
            query, notes = self._query(search)
            options = search.options
            if search.quick:  # further matches and folding would take longer than the lookup
                options |= {"using": self.matchers(), "per_image": 1, "fold_duplicates": False}
            hits = self.index.search(query, progress=progress, **options)
        collection = self.collection()
        found = [
            Found(entry, hit, weak and bool(search.weak), collection.copies(hit))
            for hit in hits
            for weak in [is_weak(hit.score, hit.confidence, search.min_score)]
            if (entry := collection.entry_of(hit)) and not (weak and search.quick)
        ]
        found.sort(key=attrgetter("weak"))
        return found, [*hits.notes, *notes], self.provenances.add(hits.provenance)

    def explain(self, search: SearchRequest) -> tuple[Floats, tuple[float, float]]:
        """Return what each cell adds to one hit's score, and the object's extent in cells."""
        with self._busy():
            hit = self.only_hit(search)
            examination = self.index.examine(self._query(search)[0], **search.options)
            return examination.contributions(hit), examination.view.extent

    def export(self, search: SearchRequest, format: str) -> tuple[bytes, list[str]]:
        """Return the hits that the client holds, which are what the user saw, and notes.

        Marks are a user's work, so a picture that has gone costs only its own part of the file.
        """
        name, notes, hits, examples = (search.name or "").strip(), list[str](), [], {}
        with suppress(UnknownPictureError):
            name = name or (_query_name(self.entry(search.id)) if search.id else search.text or "")
        name = name or "query"
        for reference in search.hits or ():
            with _noting(notes, "A match was left out"):
                hits.append(self.hit(reference, name))
        if notes and not hits:
            raise UnknownPictureError(f"There is nothing to download. {notes[0]}")
        if format in formats.ILLUSTRATED_FORMATS and search.id:
            with _noting(notes, "The query was left out"):
                box = None if search.box is None else Box.of(search.box)
                examples[name] = self.originals.region(self.entry(search.id), box, 480)
        distinct = Hits(dict.fromkeys(hits), [name])  # a deleted file's hits fall to its copy
        distinct.provenance = self.provenances.named(search.search or "", name)
        if not distinct.provenance:
            lapse = "The server no longer has this search's record. Search again"
            if format == "record":
                raise LookalikeError(f"{lapse}.")
            notes += (
                [f"{lapse} to have it in the page."] if search.search and format == "html" else []
            )
        content, more = formats.render_with_notes(distinct, format, examples)
        return content, notes + more

    def hit(self, reference: HitReference, query: str, *, readable: bool = False) -> Hit:
        """Return a hit under the name that its file has now."""
        collection = self.collection()
        entry = collection.entry(reference.id)
        if readable:
            self.originals.source(entry)
        path = self.originals.locate(entry)
        return Hit(
            query,
            entry.folders.name_of(path) or entry.file.name,
            whole_pixels(Box.of(reference.box), entry.size),
            reference.score or 0.0,
            path,
            entry.size,
            entry.page,
            mirrored=bool(reference.mirrored),
            angle=reference.angle or 0.0,
            duplicates=tuple(reference.duplicates or ()),
            content=entry.content,
            fields=collection.fields(entry),
            folders=entry.folders,
            verified=bool(reference.verified),
            corners=reference.corners or (),
            confidence=reference.confidence,
        )

    def only_hit(self, search: SearchRequest) -> Hit:
        """Return the one hit that a request is about, or say why its file cannot be read."""
        hits = search.hits or []
        if len(hits) != 1:
            raise LookalikeError(f"Give one hit, in 'hits'; got {len(hits)}.")
        return self.hit(hits[0], "", readable=True)

    def example(self, id: str, box: list[float] | None) -> Example:
        """Return a box in a picture's file. Its held pixels would give other hits than the CLI."""
        entry = self.entry(id)
        return Example(self.originals.source(entry), box, entry.page, content=entry.content)

    def path_of(self, hit: Hit) -> Path:
        """Return where a hit's file is now."""
        return self.originals.locate(self.collection().entry(key_of(hit.content, hit.page)))

    def _query(self, search: SearchRequest) -> tuple[Query, list[str]]:
        notes, text = list[str](), search.text or ""
        if search.id is None:
            query = Query(text=text)
        else:
            name = _query_name(self.entry(search.id))
            query = Query([self.example(search.id, search.box)], name=name, text=text)

        right, wrong = list(search.right or ()), list(search.wrong or ())
        if search.label:
            with self.labels.reading() as now:
                lessons = now.lessons(label_name(search.label))
            right += map(_reference, lessons[0])
            wrong += map(_reference, lessons[1])

        def usable(marks: Iterable[HitReference]) -> Iterator[Hit]:
            for mark in marks:
                with _noting(notes, "A mark was not used"):
                    yield self.hit(mark, query.name, readable=True)

        return query.with_feedback(usable(right), usable(wrong)), notes

    @contextmanager
    def _busy(self) -> Iterator[None]:
        self._jobs.append(None)
        try:
            yield
        finally:
            self._last_job = time.monotonic()
            self._jobs.pop()


def _reference(hit: Hit) -> HitReference:
    id = key_of(hit.content, hit.page)
    return HitReference(id, list(hit.box), mirrored=hit.mirrored, angle=hit.angle)


def _query_name(entry: Entry) -> str:
    return entry.file.name.rpartition("/")[2]


@contextmanager
def _noting(notes: list[str], loss: str) -> Iterator[None]:
    """Go on without a picture that has gone or changed, and say so once."""
    try:
        yield
    except (UnknownPictureError, PictureError) as error:
        gone = isinstance(error, UnknownPictureError)
        note = f"{loss}, as its picture has left the collection." if gone else f"{loss}. {error}"
        if note not in notes:
            notes.append(note)
