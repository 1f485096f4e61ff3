"""The one box type, and overlap between arrays of boxes."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.arrays import Doubles
from lookalike.core.errors import LookalikeError


class Box(NamedTuple):
    """A rectangle in 0-based pixels of the upright original picture.

    x runs right and y down. The box covers x <= column < x + width, and rows likewise.
    """

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def of(cls, value: "BoxLike") -> "Box":
        """Return a checked box from four numbers, or from text such as '120,80,200,150'."""
        parts = (
            re.split(r"\s*[,;]\s*|\s+", value.strip("()[] ")) if isinstance(value, str) else value
        )
        try:
            box = cls(*map(float, parts))
        except (TypeError, ValueError):
            raise LookalikeError(
                f"A box is four numbers, x,y,width,height, such as 120,80,200,150; got {value!r}."
            ) from None
        if not all(map(math.isfinite, box)) or min(box.width, box.height) <= 0:
            raise LookalikeError(f"A box needs finite numbers and a positive size; got {box}.")
        return box

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom, as Pillow takes them."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    def clipped(self, width: float, height: float) -> "Box":
        """Return the part inside a picture of this size. It is empty if there is none."""
        left, top, right, bottom = self.corners
        left, top = min(max(left, 0), width), min(max(top, 0), height)
        return Box(left, top, max(min(right, width) - left, 0), max(min(bottom, height) - top, 0))

    def grown(self, margin: float) -> "Box":
        """Return this box with a margin on every side."""
        return Box(
            self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin
        )

    def scaled(self, across: float, down: float) -> "Box":
        """Return this box in a picture that has been stretched by these factors."""
        return Box(self.x * across, self.y * down, self.width * across, self.height * down)

    def __str__(self) -> str:
        return ",".join(f"{side:g}" for side in self)


BoxLike = Box | Iterable[float] | str


def overlaps(first: ArrayLike, second: ArrayLike) -> Doubles:
    """Return the (n, m) intersection over union of n and m rows of x, y, width, height.

    >>> overlaps([(0, 0, 10, 10)], [(0, 0, 10, 5), (20, 0, 10, 10)]).tolist()
    [[0.5, 0.0]]
    """
    a = np.asarray(first, dtype=np.float64).reshape(-1, 1, 4)
    b = np.asarray(second, dtype=np.float64).reshape(1, -1, 4)
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    sides = np.maximum(ends - np.maximum(a[..., :2], b[..., :2]), 0)
    shared = sides[..., 0] * sides[..., 1]
    union = a[..., 2] * a[..., 3] + b[..., 2] * b[..., 3] - shared
    return np.asarray(shared / np.maximum(union, np.finfo(np.float64).tiny))


def turned_size(width: float, height: float, angle: float) -> tuple[float, float]:
    """Return the sides of the upright box round one that is turned by so many degrees."""
    cosine, sine = abs(math.cos(math.radians(angle))), abs(math.sin(math.radians(angle)))
    return width * cosine + height * sine, width * sine + height * cosine
