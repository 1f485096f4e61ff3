"""What a client may ask for, read from JSON and checked."""

import json
from dataclasses import dataclass
from typing import Any, cast

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.plugin import suggest
from lookalike.search.settings import Options

MOST_PICTURES = 1000
MOST_MARKS = 200
MOST_SIDE = 4096

_NUMBER = (int, float)
_Fields = dict[str, tuple[type, ...]]
_OPTIONS: _Fields = {
    "top": (int,),
    "per_image": (int, str),
    "min_score": _NUMBER,
    "model": (str,),
    "searcher": (str,),
    "mirror": (bool,),
    "angles": (list,),
}
_QUERY: _Fields = {"id": (str,), "box": (list,), "right": (list,), "wrong": (list,)}
_DOWNLOAD: _Fields = {"hits": (list,), "name": (str,)}
_PLACE: _Fields = {
    "id": (str,),
    "box": (list,),
    "score": _NUMBER,
    "mirrored": (bool,),
    "angle": _NUMBER,
}
_ECHOED = ("name", "page", "pages", "width", "height")
"""The rest of a hit, so that a client can send one back as it came."""


@dataclass(frozen=True)
class Place:
    """A hit, as a client names it."""

    id: str
    box: Box
    score: float = 0.0
    mirrored: bool = False
    angle: float = 0.0


@dataclass(frozen=True)
class Ask:
    """A search, and the hits of it that are to be explained or exported."""

    id: str
    box: Box | None
    right: list[Place]
    wrong: list[Place]
    options: Options
    hits: list[Place]
    name: str
    """The hits' label in a download. If it is empty, they go by their query's file."""


def read_ask(body: bytes) -> Ask:
    """Return the search that a request's body describes."""
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        raise LookalikeError("The request's body is not JSON.") from None
    fields = _fields(value, _QUERY | _OPTIONS | _DOWNLOAD, ["id"])
    right, wrong, hits = (
        list(map(_place, fields.get(key, []))) for key in ("right", "wrong", "hits")
    )
    if len(right) + len(wrong) > MOST_MARKS:
        raise LookalikeError(f"A search learns from at most {MOST_MARKS} marks. Remove some.")
    if fields.get("top", 0) > MOST_PICTURES:
        raise LookalikeError(
            f"'top' is at most {MOST_PICTURES}; got {fields['top']}."
            " For more, use `lookalike search`."
        )
    if "angles" in fields:
        fields["angles"] = _numbers(fields["angles"])
    options = cast(Options, {key: fields[key] for key in _OPTIONS if key in fields})
    box = Box.of(_numbers(fields["box"])) if "box" in fields else None
    return Ask(fields["id"], box, right, wrong, options, hits, fields.get("name", "").strip())


def whole_number(name: str, text: str, low: int, high: int) -> int:
    """Return a number from a URL."""
    if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
        raise LookalikeError(f"{name!r} is a whole number from {low} to {high}; got {text!r:.40}.")
    return int(text)


def _place(value: object) -> Place:
    fields = _fields(value, _PLACE | dict.fromkeys(_ECHOED, (str, int)), ["id", "box"])
    fields["box"] = Box.of(_numbers(fields["box"]))
    return Place(**{key: fields[key] for key in _PLACE if key in fields})


def _fields(value: object, kinds: _Fields, required: list[str]) -> dict[str, Any]:
    """Return an object's fields, without those that are null."""
    if not isinstance(value, dict) or any(value.get(key) is None for key in required):
        raise LookalikeError(
            f"Expected an object with {' and '.join(required)}; got {value!r:.80}."
        )
    fields = {key: item for key, item in value.items() if item is not None}
    for key, item in fields.items():
        if key not in kinds:
            raise LookalikeError(f"There is no field {key!r:.40}.{suggest(key[:40], kinds)}")
        if type(item) not in kinds[key]:
            wanted = " or ".join(kind.__name__ for kind in kinds[key])
            raise LookalikeError(f"{key!r} takes a value of type {wanted}; got {item!r:.40}.")
        if type(item) in _NUMBER:
            _numbers([item])
    return fields


def _numbers(values: list[Any]) -> list[float]:
    if not all(type(value) in _NUMBER and abs(value) < 1e15 for value in values):
        raise LookalikeError(f"Expected finite numbers; got {values!r:.80}.")
    return list(map(float, values))
