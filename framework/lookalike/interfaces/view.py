"""A query's examples as cells, at one size and turn."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image

from lookalike.core.arrays import Bytes, Floats, Shape
from lookalike.core.boxes import Box, turned_size
from lookalike.core.queries import Example
from lookalike.core.traits import Traits
from lookalike.interfaces.feature import Feature
from lookalike.pictures.geometry import stretch_of
from lookalike.pictures.reader import Picture, open_pages
from lookalike.store.codec import Codec

_FEWEST_CELLS = 2

StoredCells = Callable[[Box, Shape], Floats]
"""Gives a region of an indexed picture as so many rows and columns of principal channels."""


@dataclass(frozen=True, eq=False)
class Patch:
    """An example with its pixels read, and its box checked."""

    example: Example
    picture: Picture
    box: Box
    stored: StoredCells | None = None
    """If the index holds cells that can stand for it."""

    @classmethod
    def read(cls, example: Example, traits: Traits, stored: StoredCells | None = None) -> "Patch":
        """Decode only as finely as a template needs, and keep only what lies round the box."""
        return cls(example, *(_kept if example.content else _surroundings)(example, traits), stored)

    @cached_property
    def shown_box(self) -> Box:
        """The box in square pixels, in which shapes and angles are true."""
        return self.box.scaled(*stretch_of(self.picture.aspect))

    @cached_property
    def is_blank(self) -> bool:
        """Whether the box and the pixels that touch it are all of one colour."""
        left, top, right, bottom = map(round, self.picture.in_pixels(self.box).corners)
        pixels = self.picture.pixels[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1]
        return bool(np.abs(pixels.astype(np.int16) - pixels[0, 0]).max() <= 1)

    def render(self, region: Box, width: int, height: int) -> Image.Image:
        """Return a region at this size. Beyond the picture, its edge pixels repeat."""
        pixels, region = self.picture.pixels, self.picture.in_pixels(region)
        left, top, right, bottom = region.corners
        first_x, first_y = math.floor(left) - 2, math.floor(top) - 2
        ys, xs = np.arange(first_y, math.ceil(bottom) + 2), np.arange(first_x, math.ceil(right) + 2)
        image = Image.fromarray(pixels.take(ys, 0, mode="clip").take(xs, 1, mode="clip"))
        # Hamming is about as sharp as the averaging that makes an index's levels.
        how = Image.Resampling.HAMMING if region.width > width else Image.Resampling.BICUBIC
        return image.resize(
            (width, height), how, (left - first_x, top - first_y, right - first_x, bottom - first_y)
        )


def _surroundings(example: Example, traits: Traits) -> tuple[Picture, Box]:
    with open_pages(example.image, example.content) as pages:
        box = example.box_within(*pages.size(example.page))
        across, down = stretch_of(pages.aspect(example.page))
        width, height = box.width * across, box.height * down
        share = 2 * traits.cell * traits.detail * traits.cells_per_pixel(width, height)
        # For margins, turns and shifts.
        x, y = max(width, height) / across, max(width, height) / down
        around = Box(box.x - x, box.y - y, box.width + 2 * x, box.height + 2 * y)
        return pages.read(example.page, lambda *_: share, around).squared(), box


# Rounds of feedback read the same marks again and again.
_kept = cached(
    LRUCache(200_000_000, lambda read: read[0].pixels.nbytes),
    key=lambda example, traits: (example.content, example.page, example.box, repr(traits)),
    lock=threading.Lock(),
)(_surroundings)


class Framed(NamedTuple):
    """Cells with an object at their centre, and its size in cells."""

    cells: Floats
    width: float
    height: float


@dataclass(frozen=True, eq=False)
class View:
    """The query as one template sees it. Windows are (rows, columns, principal channels)."""

    _positives: Sequence[Patch]
    _negatives: Sequence[Patch]
    _feature: Feature
    _codec: Codec
    mirrored: bool = False
    angle: float = 0.0
    """Degrees anticlockwise, after mirroring."""
    size: float = 1.0
    """The template's side, as a share of the usual."""
    _encoded: dict[object, list[Floats]] = field(default_factory=dict)
    """Shared by all the views of a query."""

    def _pose(self, patch: Patch) -> tuple[bool, float]:
        own = -patch.example.angle if self.mirrored else patch.example.angle
        return patch.example.mirrored != self.mirrored, (own + self.angle) % 360

    def _sides(self, patch: Patch) -> tuple[float, float]:
        """Return the width and height in pixels of an example's object, as this view faces."""
        box, first = patch.shown_box, self._positives[0]
        if sides := patch.example.sides(*stretch_of(patch.picture.aspect)):
            return turned_size(*sides, self.angle)
        if patch is first or patch.example.angle % 90 == 0:
            return turned_size(box.width, box.height, self._pose(patch)[1])
        # An oblique hit's box encloses the query's shape, turned.
        upright = turned_size(first.shown_box.width, first.shown_box.height, first.example.angle)
        scale = math.sqrt(
            box.width * box.height / math.prod(turned_size(*upright, patch.example.angle))
        )
        return turned_size(scale * upright[0], scale * upright[1], self.angle)

    @cached_property
    def extent(self) -> tuple[float, float]:
        """The object's height and width in cells. It is centred in the template."""
        width, height = self._sides(self._positives[0])
        scale = self.size * self._feature.traits.cells_per_pixel(width, height)
        return height * scale, width * scale

    @cached_property
    def shape(self) -> Shape:
        """The template's rows and columns."""
        traits = self._feature.traits
        context = traits.context if self.size == 1 else 0  # it would swamp a small object
        sides = (round(side + 2 * context) for side in self.extent)
        rows, columns = (min(max(side, _FEWEST_CELLS), traits.longest_side) for side in sides)
        return rows, columns

    def positives(self, shift: tuple[float, float] = (0, 0), zoom: float = 1) -> Floats:
        """Return a window for each positive example.

        shift : how far to move each box first, right and down, as shares of its size
        zoom : how much to enlarge it about its centre
        """
        return np.stack([self._encode(patch, shift, zoom) for patch in self._positives])

    def negatives(self) -> Floats:
        """Return a window for each negative example. There may be none."""
        windows = [self._encode(patch, (0, 0), 1) for patch in self._negatives]
        return np.array(windows, np.float32).reshape(-1, *self.shape, self._codec.channels)

    def window(self, example: Example) -> Floats:
        """Return the window for any other box."""
        return self._encode(Patch.read(example, self._feature.traits), (0, 0), 1)

    def finest(self) -> tuple[list[Framed], list[Framed]]:
        """Return the positive and the negative examples, with margins, in `Traits.detail`."""

        def framed(patch: Patch) -> Framed:
            sides = self._sides(patch)
            scale = self._feature.traits.detail / self._place(patch, (0, 0), 1)[1]
            return Framed(self._grids(patch, (0, 0), 1)[0], sides[0] * scale, sides[1] * scale)

        return list(map(framed, self._positives)), list(map(framed, self._negatives))

    def _place(
        self, patch: Patch, shift: tuple[float, float], zoom: float
    ) -> tuple[tuple[float, float], float]:
        """Return a window's centre in its picture and the pixels to a cell, in square pixels."""
        box = patch.shown_box
        width, height = self._sides(patch)
        centre = box.x + (0.5 + shift[0]) * box.width, box.y + (0.5 + shift[1]) * box.height
        return centre, zoom * math.sqrt(width * height / (self.extent[0] * self.extent[1]))

    def _grids(self, patch: Patch, shift: tuple[float, float], zoom: float) -> list[Floats]:
        """Return a window and its margin: at the finest detail first, at the template's last."""
        key = patch, shift, zoom, self.mirrored, self.angle % 360, self.size
        if key not in self._encoded:
            traits = self._feature.traits
            centre, pixels_per_cell = self._place(patch, shift, zoom)
            details = sorted({traits.detail, 1}, reverse=True)
            rows, columns = (side + 2 * traits.margin for side in self.shape)
            shapes, (mirrored, angle) = (
                [(rows * n, columns * n) for n in details],
                self._pose(patch),
            )
            if patch.stored and not angle and (traits.mirror or not mirrored):
                region = _region(patch, centre, columns * pixels_per_cell, rows * pixels_per_cell)
                grids = [patch.stored(region, shape) for shape in shapes]
                if mirrored and traits.mirror:
                    grids = [grid[:, ::-1] @ self._codec.mirror(traits.mirror) for grid in grids]
            else:
                cell = traits.cell * traits.detail
                size = rows * cell, columns * cell
                pixels = _render(patch, centre, pixels_per_cell / cell, size, mirrored, angle)
                grids = [g @ self._codec.basis for g in self._feature.query_pyramid(pixels, shapes)]
            self._encoded[key] = grids
        return self._encoded[key]

    def _encode(self, patch: Patch, shift: tuple[float, float], zoom: float) -> Floats:
        """Return a window in which, as in the index, what lies beyond the picture is blank."""
        mirrored, angle = self._pose(patch)
        centre, pixels_per_cell = self._place(patch, shift, zoom)
        y, x = np.indices(self.shape) - (np.reshape(self.shape, (2, 1, 1)) - 1) / 2
        offsets = (x + 1j * y) * np.exp(1j * math.radians(angle)) * pixels_per_cell
        x, y = centre[0] + offsets.real * (-1 if mirrored else 1), centre[1] + offsets.imag
        width, height = np.multiply(patch.picture.size, stretch_of(patch.picture.aspect))
        outside = (x < 0) | (y < 0) | (x > width) | (y > height)
        margin = self._feature.traits.margin
        window = self._grids(patch, shift, zoom)[-1][margin:, margin:][
            : self.shape[0], : self.shape[1]
        ]
        return np.where(outside[..., np.newaxis], self._codec.mean, window).astype(np.float32)


def _region(patch: Patch, centre: tuple[float, float], width: float, height: float) -> Box:
    """Return in a picture's own pixels what is given in square ones."""
    across, down = stretch_of(patch.picture.aspect)
    shown = Box(centre[0] - width / 2, centre[1] - height / 2, width, height)
    return shown.scaled(1 / across, 1 / down)


def _render(
    patch: Patch,
    centre: tuple[float, float],
    step: float,
    shape: Shape,
    mirrored: bool,
    angle: float,
) -> Bytes:
    """Return (rows, columns, 3) pixels round a centre, each `step` square pixels wide."""
    rows, columns = shape
    # Room for the turn, in sides that differ from the wanted ones by even numbers.
    turned = turned_size(columns, rows, angle)
    width, height = (
        side + 2 * max(math.ceil((needed - side) / 2 - 1e-6), 0)
        for side, needed in zip((columns, rows), turned, strict=True)
    )
    image = patch.render(_region(patch, centre, width * step, height * step), width, height)
    if mirrored:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    left, top = (width - columns) // 2, (height - rows) // 2
    return np.asarray(
        image.rotate(angle, Image.Resampling.BICUBIC).crop((left, top, left + columns, top + rows))
    )
