"""An object's outline, as polygons, so that its size does not grow with its picture's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lookalike.core.arrays import Doubles, Flags
from lookalike.core.boxes import Box

Ring = tuple[tuple[float, float], ...]
"""The corners of a closed line, as x and y."""


@dataclass(frozen=True, repr=False)
class Mask:
    """What an object covers of its box, in pixels of the upright original.

    >>> from lookalike import Box, Mask
    >>> frame = Mask.of(Box(0, 0, 3, 3), [[[(0, 0), (3, 0), (3, 3), (0, 3)],
    ...                                    [(1, 1), (1, 2), (2, 2), (2, 1)]]])
    >>> frame.area, frame.pixels().astype(int).tolist()
    (8.0, [[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    """

    box: Box
    """The box that it was made for. A hit with another box loses it."""
    pieces: tuple[tuple[Ring, ...], ...]
    """For each separate piece, its outer ring and then those of its holes."""

    @classmethod
    def of(cls, box: Box, pieces: Any) -> "Mask":
        """Return a mask from nested sequences, kept within its box and to a tenth of a pixel."""

        def ring(points: Any) -> Ring:
            corners = np.asarray(points, np.float64)
            if corners.shape[1:] != (2,) or len(corners) < 3 or not np.isfinite(corners).all():
                raise ValueError("a ring is three or more pairs of numbers")
            return tuple(map(tuple, corners.clip(box[:2], box.corners[2:]).round(1).tolist()))

        if not (len(pieces) and all(map(len, pieces))):
            raise ValueError("a mask has one or more pieces, each of one or more rings")
        return cls(box, tuple(tuple(map(ring, piece)) for piece in pieces))

    @classmethod
    def filling(cls, box: Box) -> "Mask":
        """Return the mask of a whole box."""
        left, top, right, bottom = box.corners
        return cls.of(box, [[[(left, top), (right, top), (right, bottom), (left, bottom)]]])

    def __repr__(self) -> str:
        return f"<Mask of {self.area:,.0f} pixels in {self.box}>"

    @property
    def area(self) -> float:
        """In pixels, without the holes."""
        areas = ([abs(_signed_area(np.array(ring))) for ring in piece] for piece in self.pieces)
        return float(sum(outer - sum(holes) for outer, *holes in areas))

    def pixels(self) -> Flags:
        """Return (height, width): which of the box's pixels have their centres inside."""
        from skimage.measure import grid_points_in_poly

        shape = round(self.box.height), round(self.box.width)
        corners = self.polygon() - self.box[:2] - 0.5 + (1e-3, 2e-3)  # no centre is on an edge
        return np.asarray(grid_points_in_poly(shape, corners[:, ::-1]))

    def polygons(self) -> list[Doubles]:
        """Return an (n, 2) polygon for each piece. A slit of no width leads to each hole."""
        return [
            _joined([_wound(outer, 1), *(_wound(hole, -1) for hole in holes)])
            for outer, *holes in self.pieces
        ]

    def polygon(self) -> Doubles:
        """Return one (n, 2) polygon, in which threads of no width join the pieces."""
        return _joined(self.polygons())


def _signed_area(points: Doubles) -> float:
    x, y = (points - points[0]).T
    return float(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2


def _wound(ring: Ring, way: int) -> Doubles:
    """Holes run against their piece, so that both rules of filling leave them empty."""
    points = np.array(ring)
    return points if _signed_area(points) * way >= 0 else points[::-1]


def _joined(rings: list[Doubles]) -> Doubles:
    """Return one ring that goes out to each other, round it and back, by the shortest way."""
    whole, *others = rings
    for ring in others:
        gaps = np.square(whole[:, np.newaxis] - ring).sum(axis=2)
        leave, enter = np.unravel_index(gaps.argmin(), gaps.shape)
        whole = np.vstack([whole[: leave + 1], ring[enter:], ring[: enter + 1], whole[leave:]])
    return whole
