"""The formats that Pillow decodes.

Each is opened by its own plugin, not by `Image.open`. That loads no other plugin, and lets our
pixel limit stand in for Pillow's lower one without a change to Pillow's global settings.
"""

import importlib
import itertools
import math
import os
import struct
from contextlib import suppress
from typing import Any, BinaryIO

from PIL import Image

from lookalike.pictures.document import Document, missing_extra
from lookalike.pictures.formats import OUTPUT_SOFTWARE
from lookalike.pictures.pixels import flatten, read_tags, upright, upright_size


class Raster(Document):
    """The first frame of a file."""

    def __init__(self, file: BinaryIO, kind: str) -> None:
        self._file, self._kind = file, kind
        self._image = _open(file, kind)
        if kind == "Png" and "exif" not in self._image.info and (exif := _late_exif(file)):
            self._image.info["exif"] = exif
        self._orientation, software = read_tags(self._image)
        self._size = upright_size(self._image.size, self._orientation)
        self.ours = software == OUTPUT_SOFTWARE

    def size(self, page: int) -> tuple[int, int]:
        return self._size

    def decode(self, page: int, share: float) -> Image.Image:
        image, step = self._image, 1
        if self._kind == "Jpeg":
            from lookalike.pictures.jpeg import decode_jpeg

            image, step = decode_jpeg(self._file, image, share)
        elif self._kind == "Jpeg2K":
            image, step = self._decode_jpeg2000(share)
        image.load()
        return upright(flatten(image, share * step), self._orientation)

    def _decode_jpeg2000(self, share: float) -> tuple[Image.Image, int]:
        """Skip as many wavelet levels as the file has and Pillow's rounding of sizes allows."""
        for levels in range(min(5, math.floor(-math.log2(share))), 0, -1):
            step = 1 << levels
            if all(-side % step <= step // 2 for side in self._image.size):
                image = _open(self._file, self._kind)
                image.reduce = levels
                with suppress(OSError):
                    image.load()
                    return image.copy(), step
        return self._image, 1


class Tiff(Document):
    """Every page of a TIFF, without its thumbnails, pyramid levels and masks."""

    def __init__(self, file: BinaryIO) -> None:
        self._image = _open(file, "Tiff")
        self._frames = []
        for frame in itertools.count():
            try:
                self._image.seek(frame)
            except EOFError:
                break
            except Exception:  # a bad page fails when it is asked for, and spares the others
                if self._image.tell() != frame:  # the chain of pages itself is broken
                    self._frames.append(frame)
                    break
            if self._is_page():
                self._frames.append(frame)
        self._frames = self._frames or [0]
        self.pages = len(self._frames)
        if self._image.is_animated:  # a failed seek leaves Pillow between two pages
            self._image = _open(file, "Tiff")

    def _is_page(self) -> bool:
        tags = self._image.tag_v2  # NewSubfileType, and the SubfileType that it replaced
        return not (tags.get(254, 0) & 0b101 or tags.get(255) == 2)

    def size(self, page: int) -> tuple[int, int]:
        self._image.seek(self._frames[page])
        width, height = self._image.size  # Pillow applies a TIFF's orientation itself
        return width, height

    def decode(self, page: int, share: float) -> Image.Image:
        image = self._image
        image.seek(self._frames[page])
        # Pillow checks its own limit only if it has to allocate the pixels.
        image.im = Image.new(image.mode, (image.tag_v2[256], image.tag_v2[257]), None).im
        image.load()
        flat = flatten(image, share)
        if image.tag_v2.get(262) == 0 and image.mode.startswith(("I", "F")):
            return flat.point(range(255, -1, -1))  # Pillow heeds WhiteIsZero only up to 8 bits
        return flat


def tiff_is_raw(file: BinaryIO) -> bool:
    """Whether a TIFF is a camera's: a DNG, or a preview with the sensor's data beneath it."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    file.seek(0)
    head = file.read(8)
    if b"+" in head[2:4]:  # no camera writes BigTIFF
        return False
    tags = ImageFileDirectory_v2(head)
    file.seek(tags.next)
    tags.load(file)
    return 50706 in tags or (330 in tags and tags.get(254) == 1)


def _open(file: BinaryIO, kind: str) -> Any:
    file.seek(0)
    if kind != "Heif":
        return getattr(importlib.import_module(f"PIL.{kind}ImagePlugin"), f"{kind}ImageFile")(file)
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise missing_extra("HEIC", "heic") from None
    return HeifImageFile(file)


def _late_exif(file: BinaryIO) -> bytes | None:
    """Return EXIF that follows a PNG's pixels, which Pillow would decode them all to reach."""
    file.seek(8)
    while len(head := file.read(8)) == 8:
        length, name = struct.unpack(">I4s", head)
        if name == b"eXIf":
            return file.read(length)
        if name == b"IEND" or not name.isalpha():
            break
        file.seek(length + 4, os.SEEK_CUR)
    return None
