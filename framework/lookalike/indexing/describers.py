"""From decoded pixels to what each component stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from lookalike.core.arrays import Arrays, Floats
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.plugin import shown
from lookalike.pictures.reader import Picture
from lookalike.store import previews
from lookalike.store.codec import Codec
from lookalike.store.mapped import Mapped
from lookalike.store.postings import Postings
from lookalike.store.rows import SHOWN, RowBundle, Rows
from lookalike.store.segment import Pyramids

Size = tuple[int, int]
"""A picture's width and height in square pixels."""

_MATCHER_BYTES = 64  # for each pixel that it asks for


def pyramid_of(
    feature: Feature, picture: Picture, size: Size, min_size: int | None
) -> list[Floats]:
    """Return a picture's levels, having checked what the feature gave."""
    shapes, channels = feature.traits.shapes(*size, min_size), feature.traits.channels
    grids = feature.pyramid(picture.pixels, shapes)
    for grid, shape in zip(grids, shapes, strict=True):
        if grid.shape != (*shape, channels):
            raise LookalikeError(
                f"The feature {feature.name!r} gave cells of shape {grid.shape},"
                f" where its traits promise {(*shape, channels)}."
            )
        if not np.isfinite(grid.max() + grid.min()):
            raise LookalikeError(f"The feature {feature.name!r} gave cells that are not finite.")
    return grids


@dataclass(frozen=True, eq=False)
class CellDescriber:
    """A feature's pyramid, packed."""

    bundle: ClassVar[type[Mapped]] = Pyramids
    feature: Feature
    codec: Codec
    min_size: int | None

    def scale(self, size: Size) -> float:
        """Return the share of a picture's resolution that it needs."""
        return self.feature.traits.scale(*size, self.min_size)

    def memory(self, size: Size) -> float:
        """Return the bytes that it works in: each level's pixels, and its cells in float32."""
        traits = self.feature.traits
        cells = sum(rows * columns for rows, columns in traits.shapes(*size, self.min_size))
        return cells * (3 * traits.cell**2 + 4 * traits.channels)

    def describe(self, picture: Picture, size: Size) -> Arrays:
        """Return a picture's own arrays, for `bundle`."""
        from lookalike.store.packing import pack

        grids = pyramid_of(self.feature, picture, size, self.min_size)
        return {"shapes": np.array([g.shape[:2] for g in grids]), "words": pack(self.codec, grids)}


@dataclass(frozen=True, eq=False)
class RowDescriber:
    """A matcher's rows."""

    bundle: ClassVar[type[Mapped]] = RowBundle
    matcher: Matcher
    vocabulary: Arrays
    min_size: int | None

    def scale(self, size: Size) -> float:
        return self.matcher.scale(*size, self.min_size)

    def memory(self, size: Size) -> float:
        return _MATCHER_BYTES * size[0] * size[1] * self.scale(size) ** 2

    def describe(self, picture: Picture, size: Size) -> Arrays:
        square = Picture(picture.squared().pixels, size)
        columns = self.matcher.describe(square, self.vocabulary, self.min_size)
        if not are_rows(columns):
            raise LookalikeError(
                f"The matcher {self.matcher.name!r} must give a dict of numeric arrays of one"
                f" length; got {shown(columns)}."
            )
        return columns | {SHOWN: np.array(size)}

    def post(self, rows: Rows) -> Postings | None:
        """Return the rows' postings, having checked what the matcher gave."""
        none = Postings(np.empty(0, np.uint16), np.empty(0, np.uint64), np.empty(0, np.uint16))
        postings = self.matcher.post(rows, self.vocabulary) if len(rows.pictures) else none
        wanted = [(each.dtype, rows.pictures.shape) for each in none]
        if postings is not None and wanted != [(each.dtype, each.shape) for each in postings]:
            raise LookalikeError(
                f"The matcher {self.matcher.name!r} must post a uint16 word, a uint64 code and a"
                " uint16 tag for each row."
            )
        return postings


def are_rows(columns: object) -> bool:
    """Return whether a matcher's description can be stored."""
    if not isinstance(columns, dict):
        return False
    numeric = (
        isinstance(c, np.ndarray) and c.ndim and c.dtype.kind in "buif" for c in columns.values()
    )
    return all(numeric) and len(set(map(len, columns.values()))) <= 1


@dataclass(frozen=True, eq=False)
class PreviewDescriber:
    """A large picture's preview, as fine as the matchers see it."""

    bundle: ClassVar[type[Mapped]] = RowBundle
    matchers: Sequence[RowDescriber]

    def scale(self, size: Size) -> float:
        wanted = size[0] * size[1] > previews.QUICK_PIXELS
        return min(max(each.scale(size) for each in self.matchers), 1) if wanted else 0

    def memory(self, size: Size) -> float:
        return 8 * size[0] * size[1] * self.scale(size) ** 2

    def describe(self, picture: Picture, size: Size) -> Arrays:
        pixels = size[0] * size[1] * self.scale(size) ** 2
        return previews.make_preview(picture, pixels) if pixels else {}


Describer = CellDescriber | RowDescriber | PreviewDescriber
