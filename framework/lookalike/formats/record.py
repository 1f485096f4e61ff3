"""The record of a search: all that it takes to cite it, and to run it again."""

import json
from dataclasses import fields
from html.parser import HTMLParser
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Point
from lookalike.formats.excerpts import Excerpt
from lookalike.interfaces.plugin import Plugin
from lookalike.pictures.listing import plain_cause
from lookalike.search.settings import Settings
from lookalike.store.scope import Exactly

FORMAT = 1
MARKER = "lookalike-record"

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
        usual = plain_settings(Settings())
        return [
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in self.settings.items()
            if value != usual.get(name)
        ]


def plain_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings as JSON can hold them."""

    def plain(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(plain, value))
        if isinstance(value, Exactly):
            return {"exactly": str(value)}
        if isinstance(value, np.generic):
            return value.item()
        return value.spec if isinstance(value, Plugin) else value

    return {each.name: plain(getattr(settings, each.name)) for each in fields(settings)}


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
