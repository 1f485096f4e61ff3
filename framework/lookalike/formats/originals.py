"""Go back to the original pictures for the pixels round each hit."""

import io
import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from PIL import Image

from lookalike.compute.threads import usable_cpus
from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.hits import Hit
from lookalike.core.queries import Example
from lookalike.output.names import printable
from lookalike.pictures.pixels import flatten
from lookalike.pictures.reader import Picture, read_picture

T = TypeVar("T")

_THREADS = 4
"""Each may hold a whole scan."""
_CONTEXT = 4
"""A view is at most this many times as large as its box, so that a small match can be seen."""


def from_originals(
    hits: Iterable[Hit], share: Callable[[Hit], float], make: Callable[[Hit, Picture], T]
) -> tuple[dict[Hit, T], list[str]]:
    """Return what `make` gives for each hit, and a note on each original that cannot be used.

    Each page is decoded once, at the largest `share` of its resolution that its hits need.
    """
    pages: dict[tuple[Path, int], list[Hit]] = {}
    for hit in hits:
        pages.setdefault((hit.path, hit.page), []).append(hit)

    def visit(found: list[Hit]) -> dict[Hit, T] | PictureError:
        first = found[0]
        try:
            picture = read_picture(first.path, first.page, lambda *_: max(map(share, found)))
        except PictureError as error:
            return error
        if picture.size != tuple(first.size):
            return PictureError(str(first.path), "it has changed since it was indexed")
        return {hit: make(hit, picture) for hit in found}

    with ThreadPoolExecutor(min(_THREADS, usable_cpus())) as pool:
        results = list(pool.map(visit, pages.values()))
    made = {hit: item for done in results if isinstance(done, dict) for hit, item in done.items()}
    notes = [printable(str(done)) for done in results if isinstance(done, PictureError)]
    return made, list(dict.fromkeys(notes))


def views(
    hits: Iterable[Hit], frame: tuple[int, int], make: Callable[[Image.Image, Box], T]
) -> tuple[dict[Hit, T], list[str]]:
    """As `from_originals`; `make` gets the hit's surroundings, fitted to `frame`, and its box."""

    def zoom(hit: Hit) -> float:
        window = surroundings(hit, frame[0] / frame[1])
        return min(frame[0] / window.width, frame[1] / window.height)

    def view(hit: Hit, picture: Picture) -> T:
        window, factor = surroundings(hit, frame[0] / frame[1]), zoom(hit)
        rows, columns = picture.pixels.shape[:2]
        part = picture.in_pixels(window)
        left, top, right, bottom = part.clipped(columns, rows).corners
        x, y = int(left), int(top)
        cut = Image.fromarray(picture.pixels[y : math.ceil(bottom), x : math.ceil(right)])
        image = cut.resize(
            (max(1, round(window.width * factor)), max(1, round(window.height * factor))),
            Image.Resampling.BICUBIC,
            (left - x, top - y, min(right - x, cut.width), min(bottom - y, cut.height)),
        )
        box = hit.box._replace(x=hit.box.x - window.x, y=hit.box.y - window.y)
        return make(image, box.scaled(image.width / window.width, image.height / window.height))

    return from_originals(hits, zoom, view)


def surroundings(hit: Hit, aspect: float) -> Box:
    """Return the part of the picture to show: the whole box, in this shape if it fits."""
    box, (full_width, full_height) = hit.box, hit.size
    snug = max(box.width, box.height * aspect)
    wanted = max(snug, min(_CONTEXT * snug, full_width, full_height * aspect))
    width, height = min(wanted, full_width), min(wanted / aspect, full_height)
    x = min(max(box.x + (box.width - width) / 2, 0), full_width - width)
    y = min(max(box.y + (box.height - height) / 2, 0), full_height - height)
    return Box(x, y, width, height)


def crop_of(example: Example, side: int = 400) -> Image.Image:
    """Return an example's pixels to show to a user, at about this size unless they are fewer."""
    picture = read_picture(
        example.image, example.page, lambda *size: side / max(example.box_within(*size)[2:])
    )
    return Image.fromarray(picture.cropped(example.box_within(*picture.size)).pixels)


def fitted(example: Image.Image, frame: tuple[int, int]) -> Image.Image:
    """Return a query's example in RGB, as large as fits the frame."""
    factor = min(frame[0] / example.width, frame[1] / example.height)
    size = max(1, round(example.width * factor)), max(1, round(example.height * factor))
    return flatten(example, factor).convert("RGB").resize(size, Image.Resampling.BICUBIC)


def encoded(image: Image.Image, format: str, **options: Any) -> bytes:
    """Return the bytes of a picture file."""
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
