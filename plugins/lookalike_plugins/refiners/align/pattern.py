"""One example of a query at several sizes, and the fitting of a pose to it, from coarse to fine."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from lookalike import Box, Bytes, Cutout, Doubles, Picture
from lookalike_plugins.refiners.align import filters
from lookalike_plugins.refiners.align.filters import MARGIN, Rectified
from lookalike_plugins.refiners.align.registration import register

SIDES = (24, 34, 48, 68, 96, 136)
"""The square roots of the areas, in pixels, at which a box is compared."""
_THINNEST = 8
_LEAST_CORRELATION = 0.15
_MOST_SQUEEZE = 3.5
_RING = 0.15  # of the box's sides
_SYMMETRIC = 0.85  # the correlation with its own reflection
_UPRIGHT = 0.95  # the cosine of a turn that is taken for none
_REFLECTIONS = np.array([[[-1.0, 0, 1], [0, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, -1, 1], [0, 0, 1]]])


class Registered(NamedTuple):
    """A fitted pose, and how well it fits at one of `SIDES`."""

    pose: Doubles
    correlation: float
    side: int


class Pattern:
    """A pose here is (3, 3), from shares of the example's box to an array's pixels."""

    def __init__(self, example: Cutout) -> None:
        self._example, self._levels = example, dict[int, Rectified]()
        x, y, width, height = example.box
        self._pose = np.array([[width, 0, x], [0, height, y], [0, 0, 1]])
        self.aspect, self.side = width / height, math.sqrt(width * height)

    def frame(self, side: int) -> Doubles:
        """Return the map from a patch's pixels to shares of the box."""
        rows, columns = self.shape(side)
        return np.array(
            [[1 / columns, 0, -MARGIN / columns], [0, 1 / rows, -MARGIN / rows], [0, 0, 1]]
        )

    def shape(self, side: int) -> tuple[int, int]:
        """Return the box's rows and columns."""
        root = math.sqrt(self.aspect)
        return max(round(side / root), _THINNEST), max(round(side * root), _THINNEST)

    def patch(self, pixels: Bytes, pose: Doubles, side: int) -> Rectified:
        """Return what a pose shows of a picture."""
        rows, columns = self.shape(side)
        to_pixels = (pose @ self.frame(side))[:2]
        planes = filters.sample(pixels, to_pixels, rows + 2 * MARGIN, columns + 2 * MARGIN)
        inside = np.zeros_like(planes[3])
        inside[MARGIN:-MARGIN, MARGIN:-MARGIN] = planes[3, MARGIN:-MARGIN, MARGIN:-MARGIN]
        return Rectified(*filters.opponents(planes), inside)

    def own(self, side: int) -> Rectified:
        """Return the example's own patch."""
        if side not in self._levels:
            self._levels[side] = self.patch(readonly(self._example.pixels), self._pose, side)
        return self._levels[side]

    def cutout(self, pixels: Bytes, pose: Doubles) -> Cutout:
        """Return what a pose shows of a picture, to stand in for the example."""
        rows, columns = self.shape(side := self.finest(pose))
        to_pixels = (pose @ self.frame(side))[:2]
        warped = filters.warp(pixels, to_pixels, rows + 2 * MARGIN, columns + 2 * MARGIN)
        return Cutout(warped, Box(MARGIN, MARGIN, columns, rows))

    @cached_property
    def clutter(self) -> float:
        """The mean squared contrast round the example, which is that of any print across it."""
        wider = self._pose @ [[1 + 2 * _RING, 0, -_RING], [0, 1 + 2 * _RING, -_RING], [0, 0, 1]]
        side = round((1 + 2 * _RING) * self.finest())
        patch = self.patch(readonly(self._example.pixels), wider, side)
        top, left = (MARGIN + round(_RING / 2 * length) for length in self.shape(side))
        patch.inside[top:-top, left:-left] = 0
        return float(np.vdot(patch.bands[0] ** 2, patch.inside) / (patch.inside.sum() + 1))

    def finest(self, pose: Doubles | None = None) -> int:
        """Return the largest of `SIDES` that the example resolves, and any copy at this pose."""
        side = min(self.side, math.inf if pose is None else math.sqrt(abs(np.linalg.det(pose))))
        return max([SIDES[2], *(each for each in SIDES if each <= 1.2 * side)])

    def refined(self, pixels: Bytes, fitted: Registered) -> Doubles | None:
        """Return a coarse fit's pose after ever finer ones, unless it is lost on the way."""
        finest = self.finest(fitted.pose)
        for side in [*(each for each in SIDES[::2] if each < finest / 1.5), finest]:
            if side > fitted.side and fitted.correlation > _LEAST_CORRELATION:
                fitted = self.registered(pixels, fitted.pose, side)
        longer, shorter = np.linalg.svd(fitted.pose[:2, :2] / [self.aspect, 1], compute_uv=False)
        sound = fitted.correlation > _LEAST_CORRELATION and longer < _MOST_SQUEEZE * shorter
        return fitted.pose if sound else None

    def registered(self, pixels: Bytes, pose: Doubles, side: int) -> Registered:
        """Return the nearby pose that fits best at one size. A smaller size reaches further."""
        patch, frame = self.patch(pixels, pose, side), self.frame(side)
        warp, correlation = register(self.own(side).bands, patch.bands, patch.inside)
        middle = np.array(patch.inside.shape[::-1]) / 2
        warp[:, 2] += middle - warp[:, :2] @ middle
        moved = pose @ frame @ np.vstack([warp, [0, 0, 1]]) @ np.linalg.inv(frame)
        return Registered(moved, correlation, side)

    def plainer_poses(self, pose: Doubles) -> Iterator[Doubles]:
        """Yield poses that a symmetric thing may fit as well: upright, and then unmirrored."""
        mirrored, (width, height) = np.linalg.det(pose) < 0, np.hypot(*pose[:2, :2])
        if (mirrored or pose[0, 0] < _UPRIGHT * width) and self._is_symmetric:
            x, y, _ = pose @ [0.5, 0.5, 1]
            yield np.array([[width, 0, x - width / 2], [0, height, y - height / 2], [0, 0, 1]])
            if mirrored:  # the one that is turned less comes first
                yield from sorted(pose @ _REFLECTIONS, key=lambda each: -each[0, 0])

    @cached_property
    def _is_symmetric(self) -> bool:
        pixels, moves = (
            readonly(self._example.pixels),
            [*_REFLECTIONS, _REFLECTIONS[0] @ _REFLECTIONS[1]],
        )
        return any(
            self.registered(pixels, self._pose @ move, SIDES[2]).correlation > _SYMMETRIC
            for move in moves
        )


def readonly(pixels: Bytes) -> Bytes:
    """Return pixels of the one type that the kernels are compiled for."""
    view = np.ascontiguousarray(pixels).view()
    view.flags.writeable = False
    return view


def to_pixels(picture: Picture) -> Doubles:
    """Return the (3, 3) map from a picture's original to the pixels at hand."""
    x, y, across, down = picture.in_pixels(Box(0, 0, 1, 1))
    return np.array([[across, 0, x], [0, down, y], [0, 0, 1]])
