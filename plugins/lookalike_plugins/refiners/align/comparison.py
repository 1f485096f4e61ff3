"""Compare a registered patch with the query's, finely.

Overprinting only adds ink, and uneven inking only weakens it. So a copy, however dirty, has some
ink wherever the query does, while a stamp with other words leaves part of the query's on bare
paper. In a photograph, the ink is its dark or its light detail.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lookalike import Doubles, Floats
from lookalike_plugins.refiners.align.filters import (
    MARGIN,
    Rectified,
    local_maximum,
    local_mean,
    mixed,
)
from lookalike_plugins.refiners.align.registration import canonical_colours, product

_LIGHTNESS = np.array([1.0, 0, 0])
_RIM = MARGIN + 2  # the filters mix the surroundings into the box's outermost pixels
_CORE, _FAINT = 0.6, 0.3
"""The middle of a stroke has so much of the strongest ink nearby, and of the usual ink."""
_BARE, _WEAKEST = 0.35, 0.4
"""Paper is bare under so much of the ink expected, which may fall to so much of the usual."""
_LEAST_PAPER = 0.15  # where less is bare, any stroke would find ink
_BORDER, _CLEAR = (0.04, 0.14), 0.2
"""The border lies so far into each side, and is clear under so much of the middle's residual."""
_AGREED = 0.05  # of the mean agreement
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)


class Missing(NamedTuple):
    """How much of the query's ink lies on bare paper."""

    overall: float
    """As a share of what would by chance."""
    worst: float
    """In one neighbourhood, as a share of the most ink in any."""


class Comparison:
    """Two patches in the colours in which they correlate best."""

    def __init__(self, own: Rectified, other: Rectified) -> None:
        self._own, self._other = own, other
        self._colours = canonical_colours(own.bands, other.bands, other.inside)
        self._bands = a, b = (
            mixed(own.bands, self._colours[0]),
            mixed(other.bands, self._colours[1]),
        )
        self._agreement, spread = local_mean(a * b), np.sqrt(local_mean(a * a))
        cosines = self._agreement / (np.sqrt(local_mean(b * b)) + 1e-3)
        self.correlation = float(
            np.vdot(cosines, other.inside) / (np.vdot(spread, own.inside) + 1e-6)
        )
        """The mean of the local correlations, each weighted by the query's contrast there."""

    def unexplained(self) -> float:
        """Return the mean squared contrast of the first's lightness that the second's leaves."""
        a, b, mask = self._own.bands[0], self._other.bands[0], self._other.inside
        explained = product(a, b, mask) ** 2 / (product(b, b, mask) + 1e-6)
        return (product(a, a, mask) - explained) / (float(mask.sum()) + 1)

    def is_enclosed(self) -> bool:
        """Return whether what the second leaves unexplained keeps clear of the box's rim.

        Such ink is part of the thing, as a stamp's words are. Print that lies over it runs out.
        """
        a, b, mask = self._own.bands[0], self._other.bands[0], self._other.inside
        left = np.square(a - b * (product(a, b, mask) / (product(b, b, mask) + 1e-6)))
        middle = _inset(mask, _BORDER[1])
        border = _inset(mask, _BORDER[0]) - middle
        inner, outer = (np.vdot(left, part) / (part.sum() + 1) for part in (middle, border))
        return bool(outer < _CLEAR * inner)

    def missing(self) -> Iterator[Missing]:
        """Yield what is missing in lightness, and then in those colours."""
        mask = _inset(self._other.inside, 0)
        yield self._missing(_LIGHTNESS, _LIGHTNESS, mask)
        yield self._missing(*self._colours, mask)

    def _missing(self, own_colour: Doubles, colour: Doubles, mask: Floats) -> Missing:
        a, b = mixed(self._own.bands, own_colour), mixed(self._other.bands, colour)
        gain = product(a, b, mask) / (product(a, a, mask) + 1e-6)
        # Ink is the side on which the two have their peaks in common.
        sign = 1 if product(a * a, b, mask) * gain < 0 else -1
        own = _ink(mixed(self._own.tones, sign * own_colour), mask)
        ink = _ink(mixed(self._other.tones, math.copysign(1, sign * gain) * colour), mask)
        peaks, usual = local_maximum(own), product(own, own, own) / (product(own, own, mask) + 1e-6)
        core = own > np.maximum(_CORE * peaks, _FAINT * usual)
        if not (count := np.count_nonzero(core)):
            return Missing(1, 1)
        gains = local_mean(local_maximum(ink)) / (local_mean(peaks) + 1e-3)
        least = _BARE * own * gains.clip(_WEAKEST * abs(gain), abs(gain))
        paper = np.count_nonzero((ink < least[core].mean()) & (mask > 0)) / np.count_nonzero(mask)
        if paper < _LEAST_PAPER:
            return Missing(1, 1)
        bare = core & (ink < least)
        lost, most = (
            local_mean(local_mean(each.astype(np.float32))).max() for each in (bare, core)
        )
        return Missing(min(float(np.count_nonzero(bare) / count / paper), 1), float(lost / most))

    def outline(self) -> Doubles:
        """Return points, in shares of the box, round the part in which the two agree.

        It leaves out the box's corners where they hold only the surroundings of a round thing.
        """
        inner = (self._bands[0] * self._bands[1])[MARGIN:-MARGIN, MARGIN:-MARGIN]
        around = self._agreement[MARGIN:-MARGIN, MARGIN:-MARGIN]
        y, x = np.nonzero(np.minimum(inner, around) > _AGREED * around.mean())
        points = (1 + 1j + _DIRECTIONS) / 2  # never less than the ellipse
        if len(x) and np.ptp(x) and np.ptp(y):
            agreed = (x - x.min()) / np.ptp(x) + 1j * (y - y.min()) / np.ptp(y)
            corners = (agreed * _DIRECTIONS[2::4, np.newaxis].conj()).real.argmax(axis=1)
            points = np.append(points, agreed[corners])
        return np.column_stack([points.real, points.imag])


def _inset(mask: Floats, share: float) -> Floats:
    """Return a mask without its rim, and without so much more of each side."""
    top, left = (_RIM + round(share * (length - 2 * _RIM)) for length in mask.shape)
    inset = np.zeros_like(mask)
    inset[top:-top, left:-left] = mask[top:-top, left:-left]
    return inset


def _ink(tones: Floats, mask: Floats) -> Floats:
    """Return how far each pixel lies below the highest near it. Both are within the mask."""
    return (local_maximum(np.where(mask, tones, tones.min())) - tones) * mask
