"""What a client may ask for, as msgspec reads and checks it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from lookalike.core.errors import LookalikeError
from lookalike.interfaces.plugin import suggest
from lookalike.output.names import printable
from lookalike.search.settings import Options

MOST_PICTURES = 1000
MOST_MARKS = 200
MOST_SIDE = 4096

Number = Annotated[float, Meta(gt=-1e15, lt=1e15)]
Point = tuple[Number, Number]
Body = TypeVar("Body")


class HitReference(Struct, forbid_unknown_fields=True):
    """A hit, as a client sends it back. Here and below, null stands for a field left out."""

    id: str
    box: list[Number]
    score: Number | None = None
    mirrored: bool | None = None
    angle: Number | None = None
    verified: bool | None = None
    confidence: Annotated[float, Meta(ge=0, le=1)] | None = None
    corners: tuple[Point, Point, Point, Point] | None = None
    weak: bool | None = None
    duplicates: list[str] | None = None
    # The id decides these.
    copies: list[object] | None = None
    fields: dict[str, str] | None = None
    links: dict[str, str] | None = None
    name: str | None = None
    page: int | None = None
    pages: int | None = None
    width: int | None = None
    height: int | None = None


class SearchRequest(Struct, forbid_unknown_fields=True):
    """A search, and the hits of it that are to be explained or exported."""

    id: str | None = None
    text: Annotated[str, Meta(max_length=1000)] | None = None
    box: list[Number] | None = None
    right: list[HitReference] | None = None
    wrong: list[HitReference] | None = None
    top: int | None = None
    per_image: int | str | None = None
    min_score: Number | None = None
    model: str | None = None
    searcher: str | None = None
    mirror: bool | None = None
    fold_duplicates: bool | None = None
    angles: list[Number] | None = None
    using: str | list[str] | None = None
    include: str | list[str] | None = None
    where: str | list[str] | None = None
    sort: str | list[str] | None = None
    weak: bool | None = None
    quick: bool | None = None
    """Whether to give only the likely hits of the matchers, which need no scan."""
    label: str | None = None
    """A saved label to learn from, beside `right` and `wrong`."""
    hits: list[HitReference] | None = None
    search: str | None = None
    """From the answer that gave the hits. A download then holds that search's record."""
    name: str | None = None
    """The hits' label in a download. Without one, they go by their query's file."""

    def __post_init__(self) -> None:
        if self.id is None and not self.text:
            raise ValueError("A search needs the `id` of a picture, or else `text`")
        if len(self.right or ()) + len(self.wrong or ()) > MOST_MARKS:
            raise ValueError(f"A search learns from at most {MOST_MARKS} marks. Remove some")
        if self.top and self.top > MOST_PICTURES:
            raise ValueError(f"`top=` is at most {MOST_PICTURES}. For more, use `lookalike search`")

    @property
    def options(self) -> Options:
        """The fields that `Index.search` takes."""
        fields = msgspec.structs.asdict(self).items()
        known = Options.__annotations__
        return cast(Options, {k: v for k, v in fields if k in known and v is not None})


class MarkReference(Struct, forbid_unknown_fields=True):
    """A saved mark."""

    id: str
    box: list[Number]
    label: str


class LabelChange(Struct, forbid_unknown_fields=True):
    """One step of labelling."""

    label: str = ""
    """Without one, new marks get an unnamed label of their own."""
    right: list[HitReference] = []
    wrong: list[HitReference] = []
    remove: list[MarkReference] = []
    drawn: HitReference | None = None
    """An exact box. It is a correction of the one that is removed, if one is."""
    snap: bool = False
    """Whether its boxes get masks in the background, and its matches are snapped to them."""
    tighten: MarkReference | None = None
    """A box to snap now, however it was made."""
    query: HitReference | None = None
    complete: dict[str, bool] = {}
    rename: str | None = None
    forget: bool = False
    history: Literal["undo", "redo"] | None = None


class UrlParameters(Struct):
    """What may follow the question mark. Each route reads its own."""

    filter: str = ""
    start: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=0, le=MOST_PICTURES)] = 100
    page: int | None = None
    box: str | None = None
    side: Annotated[int, Meta(ge=1, le=MOST_SIDE)] = 1024
    name: str = ""
    previews: Annotated[int, Meta(ge=0, le=20)] = 0
    label: str = ""
    picture: str = ""
    author: str = ""
    incomplete: bool = False
    duplicates: bool = False


def read_body(body: bytes, kind: type[Body]) -> Body:
    """Return the search, or the change, that a request's body describes."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _refusal(error) from None


def read_parameters(parameters: Mapping[str, str]) -> UrlParameters:
    """Return the parameters of a request's URL."""
    try:
        return msgspec.convert(dict(parameters), UrlParameters, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal(error) from None


def _refusal(error: Exception) -> LookalikeError:
    text = printable(str(error)[:200])
    unknown = re.search(r"unknown field `(\w+)`", text)
    fields = {
        f for kind in (SearchRequest, HitReference, LabelChange) for f in kind.__struct_fields__
    }
    return LookalikeError(f"{text}.{suggest(unknown[1], fields - {unknown[1]}) if unknown else ''}")
