"""The formats that Pillow opens.

Each is opened by its own plugin, not by `Image.open`. That loads no other plugin, and lets our
pixel limit stand in for Pillow's lower one without a change to Pillow's global settings.
"""

import importlib
import math
import os
import re
import struct
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from lookalike.core.boxes import Box
from lookalike.pictures.document import Decoded, Document, missing_extra
from lookalike.pictures.formats import OUTPUT_SOFTWARE
from lookalike.pictures.geometry import Size, pixel_aspect, read_tags, upright_size
from lookalike.pictures.pixels import (
    MODES,
    Bitmap,
    from_array,
    from_deep,
    from_image,
    in_file,
    is_large,
    render,
)
from lookalike.pictures.profiles import correction

REDUCTIONS = "lookalike", "reductions"  # no file can set a key that is not text
"""A key of `info`, for an image that stands in for a JPEG: its pixels at each factor."""


class Raster(Document):
    """The current frame of a Pillow image, which is loaded but never changed."""

    def __init__(self, image: Any) -> None:
        self._image = image
        self._orientation, software = read_tags(image)
        self._size = upright_size(image.size, self._orientation)
        self._colour = (
            image.info.get("icc_profile"),
            None if "srgb" in image.info else image.info.get("gamma"),
        )
        self.ours = software == OUTPUT_SOFTWARE

    def size(self, page: int) -> Size:
        return self._size

    def aspect(self, page: int) -> float:
        with suppress(KeyError, TypeError, ValueError):
            return pixel_aspect(self._image.info["dpi"], self._orientation)
        return 1

    def decode(self, page: int, share: float, region: Box) -> Decoded:
        bitmap, step = self._bitmap(share)
        return render(bitmap, share * step, region, self._orientation, *self._colour)

    def differs_from_format_1(self) -> bool:
        image = self._image
        recoloured = correction(*self._colour, "RGB" if image.mode == "P" else image.mode)
        return bool(self._is_deep() or image.has_transparency_data or recoloured)

    def _is_deep(self) -> bool:
        return bool(self._image.mode.startswith(("I", "F")))

    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        """Return the stored pixels, and the factor by which the decoder has reduced them."""
        if reductions := self._image.info.get(REDUCTIONS):
            from lookalike.pictures.jpeg import step_for

            return from_image(reductions[step := step_for(share)]), step
        return from_image(self._image), 1


class RasterFile(Raster):
    """The first frame of a file, of a kind that `sniff` names."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self._file = file
        super().__init__(_open(file, kind))


class Jpeg(RasterFile):
    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        from lookalike.pictures.jpeg import decode_jpeg

        # A fresh one each time, since an image that was loaded at one size stays at that size.
        fresh = self._image if self._image.tile else _open(self._file, "Jpeg")
        image, step = decode_jpeg(self._file, fresh, share)
        return from_image(image), step


class Jpeg2000(RasterFile):
    def _is_deep(self) -> bool:
        return self._bits() > 8

    def _bits(self) -> int:
        self._file.seek(0)
        while self._image.codec == "jp2":  # pass the boxes before the codestream
            length, name = struct.unpack(">I4s", self._file.read(8))
            if length == 1:
                length = struct.unpack(">Q", self._file.read(8))[0] - 8
            if name == b"jp2c":
                break
            self._file.seek(max(length - 8, 0), os.SEEK_CUR)
        return self._file.read(43)[42] % 128 + 1  # Ssiz of the first component

    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        if self._image.mode in ("LA", "RGB", "RGBA") and self._is_deep():
            import imagecodecs  # Pillow drops the low bits, and its rounding makes white black

            white = 2 ** self._bits() - 1 if self._bits() % 8 else None
            self._file.seek(0)
            return from_array(imagecodecs.jpeg2k_decode(self._file.read()), white), 1
        # Skip as many wavelet levels as the file has and Pillow's rounding of sizes allows.
        for levels in range(min(5, math.floor(-math.log2(share))), 0, -1):
            step = 1 << levels
            if all(-side % step <= step // 2 for side in self._image.size):
                image = _open(self._file, "Jpeg2K")
                image.reduce = levels
                with suppress(OSError):
                    image.load()
                    return from_image(image.copy()), step
        return super()._bitmap(share)


class WebP(RasterFile):
    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        if self._image.is_animated or not is_large(self._image.size):
            return super()._bitmap(share)
        import imagecodecs  # Pillow would hold four copies

        self._file.seek(0)
        return from_array(imagecodecs.webp_decode(self._file.read())), 1


class Pnm(RasterFile):
    def __init__(self, file: BinaryIO, kind: str) -> None:
        super().__init__(file, kind)
        self._codec, _, self._offset, arguments = self._image.tile[0]
        self._white = arguments[1] if isinstance(arguments, tuple) else 255

    def _is_deep(self) -> bool:
        return self._white > 255 or super()._is_deep()

    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        if not self._is_deep():
            return super()._bitmap(share)
        (width, height), channels = self._image.size, len(self._image.getbands())
        white = self._white if 255 < self._white < 65535 else None
        if self._codec != "ppm_plain":
            samples = in_file(self._file, self._offset, width, channels, ">u2")
            return from_deep((width, height), samples, MODES[channels], white=white), 1
        self._file.seek(self._offset)
        numbers = np.fromstring(re.sub(rb"#.*", b"", self._file.read()), np.uint16, sep=" ")
        return from_array(numbers.reshape(height, width, channels), white), 1


def open_raster(file: BinaryIO, kind: str) -> Raster:
    """Return the document for a kind of file that `sniff` names."""
    special = {"Jpeg": Jpeg, "Jpeg2K": Jpeg2000, "Ppm": Pnm, "WebP": WebP}
    return special.get(kind, RasterFile)(file, kind)


def _open(file: BinaryIO, kind: str) -> Any:
    file.seek(0)
    if kind != "Heif":
        return getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(file)
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise missing_extra("HEIC", "heic") from None
    return HeifImageFile(file)
