"""How finely a picture is examined, and how many keypoints it keeps."""

import math
from typing import NamedTuple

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
"""The examined pixels that a thing must span to have keypoints enough."""
_LEAST_ROWS = 300
_PEAKS_FOR_A_BOLD_ONE = 1.2
_MOST_SURPLUS = 6
_KEPT_SHARE = 1 / 3


class Budget(NamedTuple):
    """The size at which a picture is examined, and the range of the rows that it gets."""

    height: int
    width: int
    usual: int
    most: int

    @classmethod
    def of(cls, width: int, height: int, min_size: int | None = None) -> "Budget":
        factor = magnification(width, height, min_size)
        photographs = (factor / _ENLARGEMENT) ** 2 * width * height / _PHOTOGRAPH
        usual = max(math.ceil(_PHOTOGRAPH_ROWS * photographs), _LEAST_ROWS)
        most = max(_PHOTOGRAPH_ROWS * width * height // _PHOTOGRAPH, usual)
        return cls(max(round(height * factor), 1), max(round(width * factor), 1), usual, most)

    def counts(self, bold: int) -> tuple[int, int]:
        """Return the peaks to describe and the rows to keep, where so many peaks are bold."""
        described = min(max(_PEAKS_FOR_A_BOLD_ONE * bold, self.usual), _MOST_SURPLUS * self.usual)
        return int(described), int(min(max(_KEPT_SHARE * described, self.usual), self.most))


def magnification(width: float, height: float, min_size: int | None = None) -> float:
    """Return the pixels examined for each of a picture's own, along a side."""
    page = min(width * height, _PAGE_SHAPE * min(width, height) ** 2)
    examined = min(_ENLARGEMENT**2 * _PHOTOGRAPH * (page / _PHOTOGRAPH) ** _GROWTH, _PAGE_PIXELS)
    wanted = max(math.sqrt(examined / page), _SMALLEST_THING / min_size if min_size else 0)
    return min(wanted, _ENLARGEMENT, math.sqrt(_MOST_PIXELS / (width * height)))
