"""The record of a search: all that it takes to cite it, and to run it again."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime
from html.parser import HTMLParser
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits, Point
from lookalike.core.queries import Example
from lookalike.formats.excerpts import Excerpt, excerpt_of
from lookalike.formats.tables import record, whole_box
from lookalike.interfaces.plugin import Plugin
from lookalike.pictures.identity import content_id, content_of, digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.search.provenance import Provenance
from lookalike.search.settings import Settings
from lookalike.store.contents import Holdings, fingerprints
from lookalike.store.manifest import Manifest, read_manifest
from lookalike.store.scope import Exactly

FORMAT = 1
MARKER = "lookalike-record"
_MOST_EMBEDDED = 32 << 20
_FOLDERS = re.compile(r"=(?:[A-Za-z]:|~)?[/\\](?:[^,]*[/\\])?")
"""Those of a model that an index was given by its absolute path."""

Page = Annotated[int, Meta(ge=1)]
Content = Annotated[str, Meta(pattern=r"\A([0-9a-f]{32}-\d{1,18})?\Z")]
Rectangle = tuple[float, float, float, float]


class RecordedExample(Struct, omit_defaults=True):
    """An `Example`. Its picture is known by content, and `image` is only what it was called."""

    image: str
    content: Content
    page: Page
    box: Rectangle | None
    mirrored: bool = False
    angle: float = 0.0
    corners: Annotated[list[tuple[float, float]], Meta(max_length=4)] = []
    excerpt: Excerpt | None = None

    def caption(self) -> str:
        """Return which box of which picture it is, in words."""
        page = f", page {self.page}" if self.page > 1 else ""
        box = f"box {','.join(f'{side:g}' for side in self.box)}" if self.box else "all of it"
        return f"{self.image or 'a picture'}{page}, {box}"


class RecordedQuery(Struct):
    """A `Query`."""

    name: str
    text: str
    positives: list[RecordedExample]
    negatives: list[RecordedExample]


class RecordedHit(Struct, omit_defaults=True):
    """A `Hit`."""

    query: str
    image: str
    content: Content
    page: Page
    box: Rectangle
    score: float
    listed: bool = True
    """False if it was found and then left out, as one marked wrong is. It is then not named."""
    verified: bool = False
    mirrored: bool = False
    angle: float = 0.0
    corners: tuple[Point, Point, Point, Point] | None = None
    """These four are kept only of marked hits, which no search finds again."""


class Collection(Struct):
    """An index at one moment."""

    pictures: int
    fingerprint: str
    """Of the pictures' bytes."""
    names: str
    """A fingerprint of those with their names."""
    catalogue: str | None
    """A fingerprint of the catalogue data."""
    components: list[str]
    min_size: int | None


class SearchRecord(Struct):
    """One search. It does not say where any picture is."""

    format: int = msgspec.field(name=MARKER)
    version: str
    date: str
    collection: Collection
    settings: dict[str, Any]
    borrowed_negatives: bool
    queries: list[RecordedQuery]
    hits: list[RecordedHit]
    marked: bool = False
    """Whether the hits are those that a user marked right, in any number of rounds."""

    def text(self, indent: int | None = 1) -> str:
        """Return it as JSON. ASCII escapes keep every name exactly."""
        return json.dumps(msgspec.to_builtins(self), indent=indent) + "\n"

    def changed_settings(self) -> list[str]:
        """Return the settings that are not the defaults, such as 'top=50'."""
        usual = _settings(Settings())
        return [
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in self.settings.items()
            if value != usual.get(name)
        ]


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
        _settings(made.settings),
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


def _settings(settings: Settings) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, Exactly):
            return {"exactly": str(value)}
        if isinstance(value, np.generic):
            return value.item()
        return value.spec if isinstance(value, Plugin) else value

    return {each.name: plain(getattr(settings, each.name)) for each in fields(settings)}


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


class _Report(HTMLParser):
    record: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "meta" and dict(attrs).get("name") == MARKER:
            self.record = self.record or dict(attrs).get("content")


def read_record(path: Path) -> SearchRecord:
    """Return the record in a JSON file or an HTML report."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").lstrip()
    except OSError as error:
        raise LookalikeError(f"Cannot read {path}: {plain_cause(error)}. Check the path.") from None
    if text.startswith("<"):
        (report := _Report()).feed(text)
        text = report.record or ""
    try:
        body = json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
        format = body[MARKER]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise LookalikeError(
            f"{path} holds no record of a search. Give an HTML report, or a file from"
            " `lookalike search --record`."
        ) from None
    if format != FORMAT:
        raise LookalikeError(f"The record {path} has format {format!r}. Upgrade lookalike.")
    try:
        return msgspec.convert(body, SearchRecord)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise LookalikeError(f"The record {path} is damaged: {error}.") from None
