"""The pixels of a query's examples and of candidates, as matchers and refiners see them."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageOps

from lookalike.core.boxes import Box, turned_size
from lookalike.core.errors import PictureError
from lookalike.core.queries import Example
from lookalike.interfaces.matcher import Cutout
from lookalike.pictures.geometry import stretch_of
from lookalike.pictures.identity import Locator
from lookalike.pictures.reader import Picture, open_pages, read_picture
from lookalike.search.hits import places_of
from lookalike.store import previews
from lookalike.store.rows import RowBundle
from lookalike.store.scope import Scope

_CUTOUT_PIXELS = 400_000
_SURROUNDINGS = 0.2  # of a box's mean side
_DECODED_BYTES = 256_000_000  # the queries of a batch often look at the same pictures
_CUTOUTS_KEPT = 32


def cutout_of(example: Example) -> Cutout:
    """Return an example in square pixels, facing its query's way."""
    return (_kept if example.content else _cutout)(example)


def _cutout(example: Example) -> Cutout:
    with open_pages(example.image, example.content) as pages:
        box = example.box_within(*pages.size(example.page))
        stretch, side = stretch_of(pages.aspect(example.page)), math.sqrt(box.width * box.height)
        share = min(math.sqrt(_CUTOUT_PIXELS) / side, 1)
        picture = pages.read(example.page, lambda *_: share, box.grown(_SURROUNDINGS * side))
    picture = picture.squared()
    image, inner = Image.fromarray(picture.pixels), picture.in_pixels(box)
    if example.angle % 360 and example.corners:  # a turned hit's box is only round its outline
        x, y = np.mean(example.corners, axis=0)
        x, y, *_ = picture.in_pixels(Box(x, y, 1, 1))
        inner = inner._replace(x=x - inner.width / 2, y=y - inner.height / 2)
    if example.mirrored:
        image, inner = ImageOps.mirror(image), inner._replace(x=image.width - inner.corners[2])
    if example.angle % 360:
        shown = box.scaled(*stretch)
        sides = example.sides(*stretch) or turned_size(shown.width, shown.height, example.angle)
        width, height = np.multiply(sides, inner.width / shown.width)
        image = _turned(image, inner, example.angle)
        inner = Box((image.width - width) / 2, (image.height - height) / 2, width, height)
    return Cutout(np.asarray(image), inner)


# Rounds of feedback read the same marks again and again.
_kept = cached(
    LRUCache(_CUTOUTS_KEPT),
    key=lambda each: (each.content, each.page, each.box, each.mirrored, each.angle, each.corners),
    lock=threading.Lock(),
)(_cutout)


def _turned(image: Image.Image, box: Box, angle: float) -> Image.Image:
    """Return a picture turned about a box's centre, in a square in which its edge repeats."""
    side = math.ceil(math.hypot(*image.size))
    left, top = round(box.x + (box.width - side) / 2), round(box.y + (box.height - side) / 2)
    ys, xs = np.arange(top, top + side), np.arange(left, left + side)
    square = np.asarray(image).take(ys, 0, mode="clip").take(xs, 1, mode="clip")
    return Image.fromarray(square).rotate(angle, Image.Resampling.BICUBIC)


class Originals:
    """Reads candidates' pictures from the index's previews, or else from their own files."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._snapshot = scope, scope.layer.snapshot
        self._locator, self._lock = Locator(self._snapshot.folders), threading.Lock()
        self._decoded = LRUCache[tuple[int, int], Picture](
            _DECODED_BYTES, lambda p: p.pixels.nbytes
        )
        self._unread: set[tuple[int, int]] = set()

    def read(self, segment: int, picture: int, region: Box, scale: float) -> Picture | None:
        """Return at least a region of a picture, or None if it cannot be read."""
        key, size = (segment, picture), self._scope.layer.segments[segment].size_of(picture)
        if math.prod(size) > previews.QUICK_PIXELS:
            bundle = self._previews.get(segment)
            rows = bundle.described([picture])[0] if bundle else None
            if rows and len(rows["bytes"]):
                return previews.read_preview(rows, size, region.clipped(*size), scale)
            return self._from_file(key, scale, region)
        with self._lock:
            whole = self._decoded.get(key)
        if whole is None and (whole := self._from_file(key, 1, None)):
            with self._lock:
                self._decoded[key] = whole
        return whole

    @cached_property
    def _previews(self) -> dict[int, RowBundle]:
        return self._snapshot.rows(previews.NAME)

    def _from_file(self, key: tuple[int, int], scale: float, region: Box | None) -> Picture | None:
        place = places_of(self._scope, *key)[0]
        read = partial(
            read_picture,
            page=place.page,
            scale=lambda *_: scale,
            region=region,
            content=place.content,
        )
        with suppress(PictureError):
            return read(place.path)
        with suppress(PictureError):  # it may have been renamed
            return read(self._locator.find(place.path, place.content))
        self._unread.add(key)
        return None

    def notes(self) -> Iterator[str]:
        """Yield a line if any picture could not be read."""
        if self._unread:
            example = min(places_of(self._scope, *key)[0].image for key in self._unread)
            yield (
                f"{len(self._unread):,} of the pictures, such as {example}, have changed or cannot"
                f" be read in {self._snapshot.folders}, so their hits were not checked against"
                " their pixels. Connect their drive, or run `lookalike index` again."
            )
