"""Go back to the original pictures for the pixels round each hit."""

import io
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from PIL import Image

from lookalike.compute.threads import usable_cpus
from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit, Hits, Point
from lookalike.core.queries import Example
from lookalike.output.names import printable
from lookalike.pictures.identity import Locator
from lookalike.pictures.pixels import flatten
from lookalike.pictures.reader import Picture, open_pages, read_picture

T = TypeVar("T")

CHANGED = "it has changed since it was indexed"
_THREADS = 4
"""Each may hold a whole scan."""
_CONTEXT = 1.4
"""A view is at most this many times as large as its box, so that a small match can be seen."""


class Closeup(NamedTuple):
    """A hit's surroundings, and where it lies in their pixels."""

    image: Image.Image
    box: Box
    corners: tuple[Point, ...]
    """Empty unless the hit is turned, so that its sides are not the box's."""


def located(hits: Hits) -> Hits:
    """Return the hits under the names that their files have now."""
    locator = cache(Locator)
    find = cache(lambda folders, path, content: locator(folders).find(path, content))

    def moved(hit: Hit) -> Hit:
        folders = hit.folders or Folders(hit.folder)
        path: Path = find(folders, hit.path, hit.content) if hit.content else hit.path
        # A label's box may date from before its folder had a label.
        if path == hit.path and folders.split(hit.image)[0] in folders.paths:
            return hit
        return replace(hit, image=folders.name_of(path) or hit.image, path=path)

    return hits.with_hits(map(moved, hits))


def by_picture(hits: Iterable[Hit]) -> list[list[Hit]]:
    """Return the hits on each page of each file, in the order of their names."""
    groups: dict[tuple[str, int, Path, str], list[Hit]] = {}
    for hit in hits:
        groups.setdefault((hit.image, hit.page, hit.path, hit.content), []).append(hit)
    return [groups[key] for key in sorted(groups)]


def original(hit: Hit, share: float = 1, parts: Sequence[Box] = ()) -> Picture:
    """Return the very page that was searched, or as much of it as holds these parts."""
    region = None
    if parts:
        lefts, tops, rights, bottoms = zip(*(part.corners for part in parts), strict=True)
        region = Box(min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops))
    picture = read_picture(hit.path, hit.page, lambda *_: share, region=region, content=hit.content)
    if picture.size != tuple(hit.size):
        raise PictureError(str(hit.path), CHANGED)
    return picture


def each_original(
    pictures: Iterable[list[Hit]], make: Callable[[list[Hit]], T], notes: list[str]
) -> Iterator[tuple[list[Hit], T]]:
    """Yield each picture's hits with what `make` gives for them, or note why it cannot be read.

    Threads work only a few pictures ahead, so that memory does not grow with their number.
    """
    threads = min(_THREADS, usable_cpus())
    ahead: deque[tuple[list[Hit], Future[T]]] = deque()

    def finished(leaving: int) -> Iterator[tuple[list[Hit], T]]:
        while len(ahead) > leaving:
            found, future = ahead.popleft()
            try:
                yield found, future.result()
            except PictureError as error:
                if (note := printable(str(error))) not in notes[-1:]:  # once for all its pages
                    notes.append(note)

    with ThreadPoolExecutor(threads) as pool:
        for found in pictures:
            ahead.append((found, pool.submit(make, found)))
            yield from finished(threads)
        yield from finished(0)


def views(
    hits: Iterable[Hit], frame: tuple[int, int], make: Callable[[Closeup], T], notes: list[str]
) -> dict[Hit, T]:
    """Return what `make` gives for each hit's surroundings, fitted to `frame`."""

    def visit(found: list[Hit], pixel_aspect: float = 1) -> list[T]:
        windows = [surroundings(hit, frame[0] / frame[1] / pixel_aspect) for hit in found]
        picture = original(found[0], max(_zoom(window, frame) for window in windows), windows)
        if picture.aspect != pixel_aspect:  # as in a fax, whose windows need another shape
            return visit(found, picture.aspect)
        return [make(_view(picture, *each, frame)) for each in zip(found, windows, strict=True)]

    visited = each_original(by_picture(hits), visit, notes)
    return {hit: item for found, made in visited for hit, item in zip(found, made, strict=True)}


def _zoom(box: Box, frame: tuple[int, int]) -> float:
    return min(frame[0] / box.width, frame[1] / box.height)


def _view(picture: Picture, hit: Hit, window: Box, frame: tuple[int, int]) -> Closeup:
    shown = window.scaled(picture.aspect, 1)  # in square pixels
    zoom = _zoom(shown, frame)
    rows, columns = picture.pixels.shape[:2]
    left, top, right, bottom = picture.in_pixels(window).clipped(columns, rows).corners
    x, y = int(left), int(top)
    cut = Image.fromarray(picture.pixels[y : math.ceil(bottom), x : math.ceil(right)])
    image = cut.resize(
        (max(1, round(shown.width * zoom)), max(1, round(shown.height * zoom))),
        Image.Resampling.BICUBIC,
        (left - x, top - y, min(right - x, cut.width), min(bottom - y, cut.height)),
    )
    across, down = image.width / window.width, image.height / window.height
    box = hit.box._replace(x=hit.box.x - window.x, y=hit.box.y - window.y).scaled(across, down)
    corners = tuple(((x - window.x) * across, (y - window.y) * down) for x, y in hit.corners)
    (x0, y0), (x1, y1), _, (x3, y3) = corners
    slant = max(min(abs(x1 - x0), abs(y1 - y0)), min(abs(x3 - x0), abs(y3 - y0)))
    return Closeup(image, box, corners if slant >= 1 else ())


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
    with open_pages(example.image, example.content) as pages:
        box = example.box_within(*pages.size(example.page))
        picture = pages.read(example.page, lambda *_: side / max(box.width, box.height), box)
    return Image.fromarray(picture.squared().pixels)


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
