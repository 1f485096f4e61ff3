"""A query and a hit that shows the same thing, read from their originals into one frame."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from lookalike.comparison.difference import change_between, painted, tones
from lookalike.comparison.registration import Size, Warp, lightness, mesh_of, registered, sampled
from lookalike.core.arrays import Bytes, Doubles, Floats
from lookalike.core.boxes import Box, BoxLike, turned_size
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Example, Query
from lookalike.formats.originals import located
from lookalike.pictures.geometry import stretch_of
from lookalike.pictures.reader import Picture, open_pages
from lookalike.search.hits import whole_pixels

MOST_PIXELS = 4_000_000
_FITTED_PIXELS = 64**2, 640**2
_MARGIN = 0.1
_LEAST_CORRELATION = 0.3
_SLACK = 1 / 600
"""Of the box's mean side: how far the fit may err."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """A region of the query's picture. The arrays have the same rows and columns."""

    query: Bytes
    hit: Bytes
    """RGB, like the query. What lies beyond either's picture is white."""
    difference: Bytes
    """RGB: ink that both have is grey, the query's own is red, and the hit's own is blue."""
    change: Floats
    """From 1, where only the query has ink, to -1, where only the hit has."""
    region: Box


class Comparison:
    """A hit, registered to its query as finely as their originals allow. Threads can share it.

    query : what was searched with. Of a Query, its first example.

    >>> face = Example("query.jpg", (170, 60, 115, 130))
    >>> copy = Index("photos.zarr").search(Query([face]))[0]
    >>> overlay = Comparison(face, copy).render()
    >>> overlay.difference.shape, bool(overlay.change.any())
    ((130, 115, 3), False)
    """

    def __init__(self, query: Example | Hit | Query, hit: Hit) -> None:
        if isinstance(query, Query) and not query.positives:
            raise LookalikeError("Words cannot be compared with a hit. Give a picture and a box.")
        example = query.positives[0] if isinstance(query, Query) else Example.of(query)
        self.hit = hit = located(Hits([hit]))[0]
        self._sources = example, Example(hit.path, page=hit.page, content=hit.content)
        with open_pages(example.image, example.content) as pages:
            self.box = example.box_within(*pages.size(example.page))
            """The query's."""
            self._stretch = stretch_of(pages.aspect(example.page))
        corners = np.column_stack([_corners(example, self.box), np.ones(4)])
        pose = np.linalg.lstsq(corners, np.array(hit.corners, np.float64))[0]
        ratio = math.sqrt(abs(np.linalg.det(pose[:2])) / math.prod(self._stretch))
        if not ratio > 1e-6:
            raise LookalikeError(f"The hit in {hit.image} has corners that enclose nothing.")
        self.zoom = max(round(ratio, 1), 1)
        """Pixels of the finer original to one of the query's."""
        self._warps = Warp.affine(self.box, np.eye(3, 2)), Warp.affine(self.box, pose)
        # Detail that only one of them resolves is no help to the fit.
        shared = np.clip(min(ratio, 1) ** 2 * math.prod(self.box[2:]), *_FITTED_PIXELS)
        size = self._size(self.box, math.inf, shared)
        first, second = self._read(self.box, size)
        warp, correlation, spread = registered(first, second, self._warps[1], size)
        self.correlation = abs(correlation)
        """Of their fine detail, from 0 to 1."""
        if self.correlation < _LEAST_CORRELATION and not hit.verified:
            raise LookalikeError(
                f"The hit in {hit.image} cannot be laid on the query, as their detail does not"
                " agree. Compare a hit that is marked as the same."
            )
        self._warps, self._is_negative = (self._warps[0], warp), correlation < 0
        # An edge is known no better than to a pixel of the coarser original.
        coarser = max(1 / ratio, 1)
        self._slack = max(_SLACK * math.sqrt(math.prod(self.box[2:])), coarser / 2) + abs(spread)
        self._tones = tones(*self._lightness(self._pixels([first, second], self.box, size)))

    def render(self, region: BoxLike | None = None, side: int | None = None) -> Overlay:
        """Return the two pictures and their difference, at most 4 megapixels of each.

        region : in the query's picture; by default its box, which it may overstep by a tenth
        side : pixels along the longer side; by default those of the finer original
        """
        reach = self.box.grown(_MARGIN * max(self.box[2:]))
        asked = self.box if region is None else Box.of(region)
        inner = _within(asked, reach).clipped(*reach[2:])
        region = inner._replace(x=inner.x + reach.x, y=inner.y + reach.y)
        if min(region[2:]) < 1:
            raise LookalikeError(f"The region {asked} has no pixel of the query's box, {self.box}.")
        if side is not None and side < 1:
            raise LookalikeError(f"`side=` is at least 1; got {side}.")
        size = self._size(region, side or 0, MOST_PIXELS)
        pixels = self._pixels(self._read(region, size), region, size)
        shown = (pixels[0][..., 3] & pixels[1][..., 3]) == 255
        inks = [
            (self._field(paper, region, size) - grey) * self._field(gain, region, size) * shown
            for grey, (paper, gain) in zip(self._lightness(pixels), self._tones, strict=True)
        ]
        change = change_between(inks[0], inks[1], self._slack * size[0] / region.width) * shown
        query, hit = (np.where(each[..., 3:] == 255, each[..., :3], 255) for each in pixels)
        return Overlay(query, hit, painted(inks[0], inks[1], change), change, region)

    def _size(self, region: Box, side: float, most: float) -> Size:
        _, _, width, height = region.scaled(*self._stretch)
        zoom = side / max(width, height) if side else self.zoom
        zoom = min(zoom, math.sqrt(most / (width * height)))
        return max(round(width * zoom), 2), max(round(height * zoom), 2)

    def _read(self, region: Box, size: Size) -> list[Picture]:
        """Return enough of each original for a region, with room for the warp to move."""

        def read(source: Example, warp: Warp) -> Picture:
            points = mesh_of(warp, region, size)[2]
            lows, highs = points.min(axis=(0, 1)), points.max(axis=(0, 1))
            around = Box(*lows, *(highs - lows)).grown(_MARGIN * max(highs - lows) + 3)
            ends = points[0, -1], points[-1, 0]
            share = max(
                n / max(math.dist(points[0, 0], end), 1) for n, end in zip(size, ends, strict=True)
            )
            with open_pages(source.image, source.content) as pages:
                inside = whole_pixels(around, pages.size(source.page))  # it may lie off the edge
                return pages.read(source.page, lambda *_: share, inside)

        return list(map(read, self._sources, self._warps))

    def _pixels(self, pictures: list[Picture], region: Box, size: Size) -> list[Bytes]:
        return [sampled(*each, region, size) for each in zip(pictures, self._warps, strict=True)]

    def _lightness(self, pixels: list[Bytes]) -> tuple[Floats, Floats]:
        query, hit = map(lightness, pixels)
        return query, 1 - hit if self._is_negative else hit

    def _field(self, field: Floats, region: Box, size: Size) -> Floats:
        """Return a smooth field over the box at a region's pixels. Its edge carries on outside."""
        rows, columns = field.shape
        part = _within(region, self.box).scaled(columns / self.box.width, rows / self.box.height)
        xs, ys = (
            np.arange(math.floor(start) - 1, math.ceil(start + length) + 2)
            for start, length in (part[::2], part[1::2])
        )
        image = Image.fromarray(field.take(ys, 0, mode="clip").take(xs, 1, mode="clip"))
        corners = _within(part, Box(xs[0], ys[0], 0, 0)).corners
        return np.asarray(image.resize(size, Image.Resampling.BILINEAR, corners))


def _within(box: Box, outer: Box) -> Box:
    return box._replace(x=box.x - outer.x, y=box.y - outer.y)


def _corners(example: Example, box: Box) -> Doubles:
    """Return the points of an example's picture that a hit's `corners` stand for."""
    if example.corners:
        return np.array(example.corners)
    width, height = turned_size(box.width, box.height, example.angle)
    offsets = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    turned = (offsets.real * width + 1j * offsets.imag * height) / 2
    turned *= np.exp(1j * math.radians(example.angle))
    xs = -turned.real if example.mirrored else turned.real
    return np.column_stack([xs + box.x + box.width / 2, turned.imag + box.y + box.height / 2])
