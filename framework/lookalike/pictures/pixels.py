"""Bring decoded pixels of any depth, mode and orientation to upright 8-bit ones."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from lookalike.core.arrays import Bytes
from lookalike.pictures.document import UnreadableError

Levels = tuple[float, float]
"""The values that stand for black and for white."""

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_BAND_PIXELS = 1 << 21


def read_tags(image: Image.Image) -> tuple[int, object]:
    """Return the EXIF orientation and software. Damaged EXIF does not spoil a picture."""
    with suppress(Exception):
        # PNG's own getexif decodes the pixels first.
        exif = Image.Image.getexif(image)
        return int(exif.get(ExifTags.Base.Orientation, 1)), exif.get(ExifTags.Base.Software)
    return 1, None


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return the width and height once an EXIF orientation is applied."""
    return size[::-1] if 5 <= orientation <= 8 else size


def upright(image: Image.Image, orientation: int) -> Image.Image:
    """Return the picture with an EXIF orientation applied."""
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def flatten(image: Image.Image, share: float) -> Image.Image:
    """Return the picture on white, in RGB or L, reduced by the largest factor that keeps `share`.

    Other modes are converted a band at a time, so there is never a second full-size copy.
    """
    factor = max(1, min(math.floor(1 / share + 1e-9), max(image.size)))
    if image.mode in ("RGB", "L") and not image.has_transparency_data:
        return image.reduce(factor) if factor > 1 else image
    deep = image.mode.startswith(("I", "F"))
    levels = find_levels(np.asarray(band) for _, band in _bands(image, 1)) if deep else None
    mode = "L" if deep or image.mode == "1" else "RGB"
    flat = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top, band in _bands(image, factor):
        if levels:
            band = Image.fromarray(to_bytes(np.asarray(band), levels))
        elif band.has_transparency_data:
            band = Image.alpha_composite(
                Image.new("RGBA", band.size, "white"), band.convert("RGBA")
            )
        flat.paste(band.convert(mode).reduce(factor), (0, top // factor))
    return flat


def _bands(image: Image.Image, multiple: int) -> Iterator[tuple[int, Image.Image]]:
    """Yield the top row and the pixels of strips whose height is a multiple of `multiple`."""
    rows = multiple * max(1, _BAND_PIXELS // (image.width * multiple))
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))


def find_levels(parts: Iterable[NDArray[Any]]) -> Levels:
    """Return black and white for a picture given in parts, ignoring values that are not finite.

    Files rarely say how many of their bits are used, so white is the least usual one that holds
    the values. Values that fit none, or would be nearly black, are stretched over their own range.
    """
    low, high, slack = math.inf, -math.inf, 0.0
    for part in parts:
        if part.dtype.kind == "f":
            part, slack = part[np.isfinite(part)], 0.1  # resampling overshoots a little
        if part.size:
            low, high = min(low, float(part.min())), max(high, float(part.max()))
    for white in _WHITES:
        fits = -slack * white <= low and high <= (1 + slack) * white
        if fits and (high >= white / 16 or low >= high):
            return 0, white
    return low, high if high > low else low + abs(low)


def to_bytes(values: NDArray[Any], levels: Levels) -> Bytes:
    """Map black to 0 and white to 255."""
    black, white = levels
    scaled = (values.astype(np.float64) - black) * (255 / (white - black))
    return np.asarray(np.rint(np.nan_to_num(scaled).clip(0, 255)), dtype=np.uint8)


def image_from_array(array: NDArray[Any]) -> Image.Image:
    """Return an 8-bit image from (rows, columns) or (rows, columns, 1 to 4) numbers."""
    if array.ndim != 2 and not (array.ndim == 3 and 1 <= array.shape[2] <= 4):
        raise UnreadableError(
            f"its shape is {array.shape}, not (rows, columns) or (rows, columns, 1 to 4 channels)"
        )
    if array.dtype.kind not in "buif":
        raise UnreadableError(f"it holds {array.dtype}, not real numbers")
    if array.dtype != np.uint8:
        if not np.isfinite(array).all():
            raise UnreadableError("it holds NaN or infinity; replace them, as np.nan_to_num does")
        array = to_bytes(array, find_levels([array]))
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
