"""Make the record of a search from its hits."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Example
from lookalike.formats.excerpts import Excerpt, excerpt_of
from lookalike.formats.record import (
    FORMAT,
    Collection,
    RecordedExample,
    RecordedHit,
    RecordedQuery,
    SearchRecord,
    plain_settings,
)
from lookalike.formats.tables import record, whole_box
from lookalike.pictures.identity import content_id, content_of, digest_of
from lookalike.search.provenance import Provenance
from lookalike.store.contents import Holdings, fingerprints
from lookalike.store.manifest import Manifest, read_manifest

_MOST_EMBEDDED = 32 << 20
_FOLDERS = re.compile(r"=(?:[A-Za-z]:|~)?[/\\](?:[^,]*[/\\])?")
"""Those of a model that an index was given by its absolute path."""


def collection_of(root: Path, manifest: Manifest, catalogue: str | None) -> Collection:
    """Return what a record says of an index."""
    components = [
        f"{_FOLDERS.sub('=', each.spec)} (version {each.identity}"
        f"{', own statistics' if each.background else ''})"
        for each in manifest.components
        if each.spec
    ]
    pictures = sum(each.pages for each in manifest.segments)
    content, names = fingerprints(root, manifest)
    return Collection(pictures, content, names, catalogue, components, manifest.min_size)


def record_of(hits: Hits, notes: list[str]) -> SearchRecord:
    """Return the record of the search that gave these hits.

    It is made to be passed on. Of a query's picture that is not in the collection, it holds only
    the pixels round the box, and nothing of the rest, its other pages or its metadata.
    """
    made: Provenance | None = hits.provenance
    if made is None:
        raise LookalikeError("Only the hits of a search have a record, and these are not.")
    pictures = _Pictures(made, notes)
    queries = [
        RecordedQuery(q.name, q.text, pictures.of(q.positives), pictures.of(q.negatives))
        for q in made.queries
        if q.name in hits.queries
    ]
    listed = set(map(_match, hits))
    found = [
        _recorded(hit, _match(hit) in listed, made.marked)
        for hit in made.found
        if hit.query in hits.queries
    ]
    return SearchRecord(
        FORMAT,
        metadata.version("lookalike"),
        datetime.fromtimestamp(made.time, UTC).isoformat(timespec="seconds"),
        collection_of(made.root, made.manifest, made.catalogue),
        plain_settings(made.settings),
        made.borrowed_negatives,
        queries,
        found,
        made.marked,
    )


def _recorded(hit: Hit, listed: bool, posed: bool) -> RecordedHit:
    row, name = record(hit), hit.image if listed else ""
    pose = (row[key] for key in ("verified", "mirrored", "angle", "corners") if posed)
    place = hit.content, row["page"], whole_box(hit)
    return RecordedHit(hit.query, name, *place, row["score"], listed, *pose)


def _match(hit: Hit) -> tuple[object, ...]:
    return hit.query, hit.content, hit.page, hit.box


class _Pictures:
    """Records examples, with as much of their pictures as the collection does not have."""

    def __init__(self, made: Provenance, notes: list[str]) -> None:
        self._notes, self._room = notes, _MOST_EMBEDDED
        self._turns = any(made.settings.angles)
        self._holdings: Holdings | None = None
        with suppress(LookalikeError):
            self._holdings = Holdings(made.root, read_manifest(made.root))

    def of(self, examples: Sequence[Example]) -> list[RecordedExample]:
        return list(map(self._recorded, examples))

    def _recorded(self, example: Example) -> RecordedExample:
        source, content, name = example.image, example.content, ""
        if isinstance(source, bytes):
            content = content_id(digest_of(source), len(source))
        elif isinstance(source, str | os.PathLike):
            source, name = Path(source), Path(source).name
            with suppress(OSError), source.open("rb") as file:
                content = content or content_of(file)
        indexed = self._holdings and content and next(self._holdings.names(content), None)
        x, y, width, height = map(float, Box.of(example.box or (0, 0, 1, 1)))
        recorded = RecordedExample(
            indexed or name,
            content,
            int(example.page),
            None if example.box is None else (x, y, width, height),
            bool(example.mirrored),
            float(example.angle),
            [(float(x), float(y)) for x, y in example.corners],
        )
        if not indexed:
            recorded.excerpt = self._excerpt(example)
            if not recorded.excerpt:
                self._notes.append(
                    f"The record cannot hold the query's picture {name}".strip()
                    + ", so keep its file beside it."
                )
        return recorded

    def _excerpt(self, example: Example) -> Excerpt | None:
        with suppress(OSError, PictureError):
            excerpt = excerpt_of(example, turned=self._turns or bool(example.angle % 360))
            if excerpt and (size := sum(len(part.png) for part in excerpt.parts)) <= self._room:
                self._room -= size
                return excerpt
        return None
