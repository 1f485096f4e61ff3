"""Small pictures, and ways to save them as other programs do."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from lookalike.core.errors import PictureError
from lookalike.pictures.reader import read_picture

COLUMN, ROW = np.meshgrid(np.linspace(0, 255, 203), np.linspace(0, 255, 131))
RGB = np.dstack([COLUMN, ROW, 255 - (COLUMN + ROW) / 2]).round().astype(np.uint8)
GREY = RGB[..., 0]
PHOTO = Image.fromarray(RGB)
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))


def encode(image, format, **options):
    buffer = io.BytesIO()
    image.copy().save(buffer, format, **options)
    return buffer.getvalue()


def as_tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


def with_chunk(png, name, data, before=b"IDAT"):
    at = png.index(before) - 4
    chunk = struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
    return png[:at] + chunk + png[at:]


def distance(picture, expected):
    expected = np.atleast_3d(np.asarray(expected))
    assert picture.pixels.shape == (*expected.shape[:2], 3)
    assert picture.pixels.dtype == np.uint8
    assert picture.pixels.flags.c_contiguous
    return np.abs(picture.pixels.astype(int) - expected).mean()


def cause_of(source, **options):
    with pytest.raises(PictureError) as caught:
        read_picture(source, **options)
    assert "\n" not in caught.value.cause
    return caught.value.cause


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif
