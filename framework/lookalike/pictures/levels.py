"""Choose black and white for values deeper than 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Bytes, Doubles

Levels = tuple[float, float]
"""The values that stand for black and for white."""

_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_LARGEST = 1e30
"""Anything beyond is infinite, or the end of its type's range standing for no data."""
_NARROW = 16
"""A range this many times smaller than white leaves too few of the 256 levels."""


def find_levels(
    samples: NDArray[Any], valid: NDArray[np.bool_], stated: int | None = None
) -> Levels:
    """Return black and white for (rows, columns, channels) samples, of which some are valid.

    Files rarely say how many bits they use, so unless white is `stated` it is the least usual one
    that holds the values. Values that fit none, or fill a narrow part of it, are stretched over
    their own range. No-data values and hot pixels have no say.
    """
    with np.errstate(invalid="ignore"):  # a signalling NaN
        values = np.where(valid, samples, np.nan).astype(np.float64)
    values[np.abs(values) > _LARGEST] = np.nan
    distinct = np.unique(values[~np.isnan(values)])
    if not distinct.size:
        return 0, 1
    distinct = _without_fill_values(distinct)
    values[(values < distinct[0]) | (values > distinct[-1])] = np.nan
    low, high = _without_hot_pixels(distinct, values)
    slack = 0.1 if samples.dtype.kind == "f" else 0  # resampling overshoots a little
    whites = (*_WHITES, 32767) if samples.dtype == np.int16 else _WHITES
    for white in [stated] if stated else sorted(whites):
        if -slack * white <= low and high <= (1 + slack) * white:
            narrow = high - low < white / _NARROW
            if low == high or not narrow or (high >= white / _NARROW and _is_blank(values)):
                return 0, white
            break
    return low, high if high > low else low + abs(low)


def _without_fill_values(distinct: Doubles) -> Doubles:
    """Drop up to two values from each end, such as -9999 or 65535, that lie far from the rest."""
    for below, above in sorted(np.ndindex(3, 3), key=sum, reverse=True):
        rest = distinct[below : max(len(distinct) - above, 0)]
        if len(rest) > 1:
            # The few tones of a drawing are far apart too.
            reach = np.ptp(rest) * (1 if len(rest) > 16 else 32)
            if np.count_nonzero(_near(distinct, rest[0], rest[-1], reach)) == len(rest):
                return rest
    return distinct


def _without_hot_pixels(distinct: Doubles, values: Doubles) -> Levels:
    """Return the range of the values that are near those which three pixels in a row reach."""
    runs = values[:-2, :-2], values[1:-1, 1:-1], values[2:, 2:]  # diagonal, to cross a bad column
    low = np.fmin.reduce(np.maximum.reduce(runs), axis=None, initial=np.inf)
    high = np.fmax.reduce(np.minimum.reduce(runs), axis=None, initial=-np.inf)
    if low < high:
        distinct = distinct[_near(distinct, low, high, (high - low) / 2)]
    return float(distinct[0]), float(distinct[-1])


def _near(values: Doubles, low: float, high: float, reach: float) -> NDArray[np.bool_]:
    return (values >= low - reach) & (values <= high + reach)


def _is_blank(values: Doubles) -> bool:
    """Whether neighbours differ about as much as any two pixels, so that there is only noise."""
    grey = values.mean(axis=2)
    steps = np.diff(grey)
    steps = steps[~np.isnan(steps)]
    return not steps.size or bool(steps.std() >= np.nanstd(grey))


def to_bytes(values: NDArray[Any], levels: Levels) -> Bytes:
    """Map black to 0 and white to 255. NaN is black."""
    black, white = levels
    with np.errstate(invalid="ignore"):
        scaled = (values.astype(np.float64).clip(black, white) - black) * (255 / (white - black))
    return np.asarray(np.rint(np.nan_to_num(scaled, copy=False)), dtype=np.uint8)


def opacity(alpha: NDArray[Any]) -> Levels:
    """Return clear and opaque for a deep alpha channel, which may use other bits than colour."""
    most = float(np.fmax.reduce(alpha, axis=None))
    return 0, next((white for white in _WHITES if most <= 1.1 * white), most)
