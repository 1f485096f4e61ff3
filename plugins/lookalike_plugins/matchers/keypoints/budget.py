"""How finely a picture is examined, and how many keypoints it keeps."""

import math

_PHOTOGRAPH = 500 * 375
_ENLARGEMENT = 1.5
_PHOTOGRAPH_ROWS = 1180
_GROWTH = 0.75
"""The pixels examined grow as this power of a picture's own."""
_PAGE_PIXELS = 6e6
_PAGE_SHAPE = 1.5
"""A longer picture counts as several of this shape, end to end."""
_MOST_PIXELS = 32e6
_SMALLEST_THING = 80
"""The pixels that a thing must span to have keypoints enough."""


def magnification(width: float, height: float, min_size: int | None = None) -> float:
    """Return the pixels examined for each of a picture's own, along a side."""
    page = min(width * height, _PAGE_SHAPE * min(width, height) ** 2)
    examined = min(_ENLARGEMENT**2 * _PHOTOGRAPH * (page / _PHOTOGRAPH) ** _GROWTH, _PAGE_PIXELS)
    wanted = max(math.sqrt(examined / page), _SMALLEST_THING / min_size if min_size else 0)
    return min(wanted, _ENLARGEMENT, math.sqrt(_MOST_PIXELS / (width * height)))


def most_rows(pixels: int) -> int:
    """Return the keypoints kept for so many examined pixels."""
    return math.ceil(_PHOTOGRAPH_ROWS * max(pixels / (_ENLARGEMENT**2 * _PHOTOGRAPH), 0.25))
