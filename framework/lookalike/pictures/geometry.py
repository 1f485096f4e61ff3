"""Where a file's pixels lie: their orientation, their shape, and those that a region touches."""

import math
from contextlib import suppress

from PIL import ExifTags, Image

from lookalike.core.boxes import Box

Size = tuple[int, int]
"""Width and height."""
Corners = tuple[int, int, int, int]
"""Left, top, right and bottom."""

WHOLE = Box(0, 0, 1, 1)
"""Decoders take a region in shares of the page's sides, which hold at any resolution."""

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_DEFAULT_DPI = 72


def read_tags(image: Image.Image) -> tuple[int, object]:
    """Return the EXIF orientation and software. Damaged EXIF does not spoil a picture."""
    with suppress(Exception):
        # PNG's own getexif decodes the pixels first.
        exif = Image.Image.getexif(image)
        return int(exif.get(ExifTags.Base.Orientation, 1)), exif.get(ExifTags.Base.Software)
    return 1, None


def upright_size(size: Size, orientation: int) -> Size:
    """Return the width and height once an EXIF orientation is applied."""
    return size[::-1] if 5 <= orientation <= 8 else size


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """Return the picture with an EXIF orientation applied."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def stored_corners(corners: Corners, size: Size, orientation: int) -> Corners:
    """Return where a part of the upright picture lies in the stored one, which has this size."""
    left, top, right, bottom = corners
    if 5 <= orientation <= 8:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 7, 8):
        left, right = size[0] - right, size[0] - left
    if orientation in (3, 4, 6, 7):
        top, bottom = size[1] - bottom, size[1] - top
    return left, top, right, bottom


def touched(region: Box, size: Size) -> Corners:
    """Return the pixels, at least one, that a region touches. It is in shares of their sides."""
    left, top, right, bottom = (round(edge, 6) for edge in region.scaled(*size).corners)
    x, y = min(int(left), size[0] - 1), min(int(top), size[1] - 1)
    return x, y, max(math.ceil(right), x + 1), max(math.ceil(bottom), y + 1)


def pixel_aspect(resolution: tuple[float, float], orientation: int, *, dpi: bool = True) -> float:
    """Return an upright pixel's width over its height, from the stored dots across and down.

    Programs leave rubbish in these tags, or set one and leave the other at its default. So only
    what a scanner or a fax could give is believed. Without `dpi`, the numbers have no unit.
    """
    across, down = map(float, resolution)
    believable = all(
        45 <= dots <= 10_000 and round(dots) != _DEFAULT_DPI if dpi else dots > 0
        for dots in (across, down)
    )
    if not (believable and 1.02 < max(across, down) / min(across, down) < 4.2):
        return 1
    return across / down if 5 <= orientation <= 8 else down / across


def stretch_of(aspect: float) -> tuple[float, float]:
    """Return the factors, across and down, that make pixels square by enlarging one side."""
    return max(aspect, 1), max(1 / aspect, 1)
