"""Bring stored pixels of any depth, mode and orientation to upright 8-bit ones.

They come in bands, so that a picture is never copied whole, and need not be in memory at all.
What is chosen for a picture (its levels, its ground) is chosen from all of it, so a region equals
that part of the whole.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.pictures.document import Decoded, UnreadableError
from lookalike.pictures.geometry import (
    WHOLE,
    Corners,
    Size,
    stored_corners,
    touched,
    upright,
    upright_size,
)
from lookalike.pictures.ground import choose_ground, laid_on
from lookalike.pictures.levels import find_levels, opacity, to_bytes
from lookalike.pictures.profiles import Correction, correction

Samples = Callable[[Corners], Iterable[NDArray[Any]]]
"""Gives a part of a picture from the top down, in (rows, columns, channels) bands of any height."""

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""What so many channels mean, unless a file says otherwise."""

_BAND_PIXELS = 1 << 21
_LARGE_PIXELS = 25_000_000
_SURVEYED_PIXELS = 1 << 18
"""Levels and ground are chosen from at most about this many pixels."""


@dataclass(frozen=True)
class Bitmap:
    """A page's stored pixels, in 8 bits."""

    size: Size
    mode: str
    bands: Callable[[Corners], Iterable[Image.Image]]
    """Gives a part from the top down, in bands of any height."""
    image: Image.Image | None = None
    """All of it, if it is in memory and needs no conversion."""


def is_large(size: Size) -> bool:
    """Whether a picture is worth some time to keep out of memory."""
    return math.prod(size) > _LARGE_PIXELS


def band_rows(width: int) -> int:
    """Return how many rows to handle at once."""
    return max(1, _BAND_PIXELS // width)


def split(corners: Corners) -> Iterator[Corners]:
    """Yield a part of a picture in bands."""
    left, top, right, bottom = corners
    rows = band_rows(right - left)
    return ((left, y, right, min(y + rows, bottom)) for y in range(top, bottom, rows))


def in_array(array: NDArray[Any]) -> Samples:
    """Return the samples of an array in memory."""
    array = np.atleast_3d(array)
    return lambda corners: (array[y:bottom, x:right] for x, y, right, bottom in split(corners))


def in_file(file: BinaryIO, offset: int, width: int, channels: int, dtype: str) -> Samples:
    """Return samples that lie uncompressed in a file, one row after another."""
    row = np.dtype((dtype, (width, channels)))

    def samples(corners: Corners) -> Iterator[NDArray[Any]]:
        for _, top, _, bottom in split((0, corners[1], width, corners[3])):
            file.seek(offset + top * row.itemsize)
            data = file.read((bottom - top) * row.itemsize)
            if len(data) < (bottom - top) * row.itemsize:
                raise UnreadableError("cut short")
            yield np.frombuffer(data, row)[:, corners[0] : corners[2]]

    return samples


def image_of(values: NDArray[np.uint8], mode: str) -> Image.Image:
    """Return (rows, columns, channels) bytes as an image."""
    return Image.frombytes(mode, values.shape[1::-1], values.tobytes())


def from_image(image: Image.Image) -> Bitmap:
    """Return the bitmap of a Pillow image of any mode."""
    image.load()

    def bands(corners: Corners) -> Iterator[Image.Image]:
        return map(image.crop, split(corners))

    def samples(corners: Corners) -> Iterator[NDArray[Any]]:
        return (np.asarray(band)[..., np.newaxis] for band in bands(corners))

    if image.mode.startswith(("I", "F")):
        return from_deep(image.size, samples, "L", key=image.info.get("transparency"))
    plain = image.mode in ("RGB", "L") and not image.has_transparency_data
    return Bitmap(image.size, image.mode, bands, image if plain else None)


def from_deep(
    size: Size,
    samples: Samples,
    mode: str,
    *,
    white: int | None = None,
    no_data: float | None = None,
    key: object = None,
) -> Bitmap:
    """Return the bitmap of numbers of any type, in the channels of a Pillow mode.

    white : the file's own, if it states one
    no_data : a value that marks a gap in the picture
    key : the colour that stands for clear, in a mode without alpha
    """
    whole, has_alpha = (0, 0, *size), mode[-1] in "Aa"
    if not is_large(size):  # they are read twice, so decode them once
        samples = in_array(np.concatenate(list(samples(whole))))
    step, top, picked = _survey_step(size), 0, []
    for band in samples(whole):
        picked.append(band[-top % step :: step, ::step].copy())
        top += len(band)
    survey = np.concatenate(picked)
    colours = survey[..., : survey.shape[2] - has_alpha]
    valid = survey[..., -1:] > 0 if has_alpha else np.ones(colours.shape, bool)
    if no_data is not None:
        with np.errstate(over="ignore"):  # its text may round to beyond the type's range
            valid = valid & (colours != no_data)
    if key is not None:
        valid = valid & (colours != key).any(axis=2, keepdims=True)
    levels, alpha_levels = find_levels(colours, valid, white), opacity(survey[..., -1])

    def convert(band: NDArray[Any]) -> Image.Image:
        values = to_bytes(band, levels)
        if has_alpha:
            values[..., -1] = to_bytes(band[..., -1], alpha_levels)
        image = image_of(values, mode)
        if key is not None:
            image.putalpha(Image.fromarray((band != key).any(axis=2)))
        return image

    return Bitmap(size, mode, lambda corners: map(convert, samples(corners)))


def from_array(array: NDArray[Any], white: int | None = None) -> Bitmap:
    """Return the bitmap of (rows, columns) or (rows, columns, 1 to 4) numbers."""
    rows, columns, channels = np.atleast_3d(array).shape
    size, mode, samples = (columns, rows), MODES[channels], in_array(array)
    if array.dtype != np.uint8:
        return from_deep(size, samples, mode, white=white)
    return Bitmap(size, mode, lambda corners: (image_of(band, mode) for band in samples(corners)))


def render(
    bitmap: Bitmap,
    share: float,
    region: Box = WHOLE,
    orientation: int = 1,
    profile: object = None,
    gamma: float | None = None,
) -> Decoded:
    """Return a region, upright and opaque, reduced by the largest factor that keeps `share`."""
    width, height = bitmap.size
    factor = max(1, min(math.floor(1 / share + 1e-9), max(width, height)))
    reduced = math.ceil(width / factor), math.ceil(height / factor)
    whole = upright_size(reduced, orientation)
    left, top, right, bottom = (
        factor * edge for edge in stored_corners(touched(region, whole), reduced, orientation)
    )
    corners = left, top, min(right, width), min(bottom, height)
    inks = correction(profile, gamma, "CMYK") if bitmap.mode == "CMYK" else None
    if bitmap.image is None:
        image = _reduced(_opaque(bitmap, corners, inks), corners, factor)
    elif factor == 1 and corners == (0, 0, width, height):
        image = bitmap.image
    else:
        image = bitmap.image.reduce(factor, corners)
    if bitmap.mode not in ("CMYK", "LAB") and (correct := correction(profile, gamma, image.mode)):
        image = correct(image)
    return Decoded(upright(image, orientation), whole)


def flatten(image: Image.Image, share: float) -> Image.Image:
    """Return an image in RGB or L, reduced by the largest factor that keeps `share`."""
    return render(from_image(image), share).image


def _opaque(bitmap: Bitmap, corners: Corners, inks: Correction | None) -> Iterator[Image.Image]:
    """Yield a part's bands in RGB or L."""

    @cache
    def ground() -> int:
        whole = (0, 0, *bitmap.size)
        bands = (_with_alpha(band).convert("RGBa") for band in bitmap.bands(whole))
        return choose_ground(_reduced(bands, whole, _survey_step(bitmap.size)).convert("RGBA"))

    for band in bitmap.bands(corners):
        if band.has_transparency_data:
            band = _with_alpha(band)
            if band.getchannel("A").getextrema() != (255, 255):
                band = laid_on(ground(), band)
        mode = "L" if band.mode in ("1", "L") else "RGB"
        yield inks(band) if inks else band if band.mode == mode else band.convert(mode)


def _with_alpha(band: Image.Image) -> Image.Image:
    band = band.convert("LA") if band.mode == "La" else band
    return band if band.mode == "RGBA" else band.convert("RGBA")


def _survey_step(size: Size) -> int:
    return math.ceil(math.sqrt(math.prod(size) / _SURVEYED_PIXELS))


def _reduced(bands: Iterable[Image.Image], corners: Corners, factor: int) -> Image.Image:
    """Return the bands of a part as one image, with each square of `factor` pixels averaged."""
    width, height = corners[2] - corners[0], corners[3] - corners[1]
    result, rest, done = None, None, 0
    for band in bands:
        if result is None:
            result = Image.new(band.mode, (math.ceil(width / factor), math.ceil(height / factor)))
        if rest is not None:  # rows that did not fill a square
            joined = Image.new(band.mode, (width, rest.height + band.height), None)
            joined.paste(rest)
            joined.paste(band, (0, rest.height))
            band = joined
        rows = band.height if done + band.height == height else band.height // factor * factor
        if rows:
            part = band.reduce(factor, (0, 0, width, rows)) if factor > 1 else band
            result.paste(part, (0, done // factor))
        rest = band.crop((0, rows, width, band.height)) if rows < band.height else None
        done += rows
    if result is None or done < height:
        raise UnreadableError("cut short")
    return result
