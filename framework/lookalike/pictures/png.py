"""Decode PNGs of any size and depth, whatever else they carry.

Pillow refuses a file with much metadata, keeps 8 of 16 bits of colour, and holds every pixel. So it
is given only the chunks that it needs, and large or deep pictures go to libpng a band at a time.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from lookalike.pictures.document import UnreadableError
from lookalike.pictures.geometry import Corners
from lookalike.pictures.pixels import (
    MODES,
    Bitmap,
    from_deep,
    from_image,
    in_array,
    is_large,
    split,
)
from lookalike.pictures.raster import Raster

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NEEDED = (b"IHDR", b"PLTE", b"tRNS", b"gAMA", b"sRGB", b"pHYs")
_EXIF_TEXTS = (b"XML:com.adobe.xmp", b"Raw profile type exif", b"exif")
_MOST_METADATA = 1 << 26
_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
"""By colour type."""
_LAYOUTS = {1: (8, 0), 2: (8, 4), 3: (8, 2), 4: (8, 6), 6: (16, 2), 8: (16, 6)}
"""A depth and colour type with so many bytes in a pixel, which is all that filters depend on."""


class Png(Raster):
    """The default picture of a PNG or an APNG."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._head = file, _SIGNATURE
        info: dict[str, Any] = {}
        self._data: list[tuple[int, int]] = []
        """The offset and length of each IDAT chunk's data."""
        file.seek(len(_SIGNATURE))
        while len(start := file.read(8)) == 8 and start[4:].isalpha() and start[4:] != b"IEND":
            (length, name), offset = struct.unpack(">I4s", start), file.tell()
            if name == b"IDAT":
                self._data.append((offset, length))
            elif name == b"eXIf":
                info.setdefault("exif", file.read(length))
            elif name in _NEEDED and not self._data:
                self._head += start + file.read(length + 4)
            elif name in (b"iCCP", b"iTXt", b"tEXt", b"zTXt") and not self._data:
                with suppress(ValueError, IndexError, zlib.error):
                    info.update(_metadata(name, file.read(length)))
            file.seek(offset + length + 4)
        if not self._data:
            raise UnreadableError("cut short")
        header = PngImageFile(io.BytesIO(self._head + _chunk(b"IDAT", b"")))
        header.info.update(info.items())
        super().__init__(header)
        self._depth, self._channels = self._head[24], _CHANNELS[self._head[25]]

    def _is_deep(self) -> bool:
        return self._depth == 16

    def _bitmap(self, share: float) -> tuple[Bitmap, int]:
        header = self._image
        interlaced = header.info.get("interlace")
        if self._is_deep():
            samples = (
                in_array(_libpng(self._whole())[..., : self._channels]) if interlaced else None
            )
            mode, key = MODES[self._channels], header.info.get("transparency")
            return from_deep(header.size, samples or self._samples, mode, key=key), 1
        if interlaced or not is_large(header.size):
            with io.BytesIO(self._whole()) as file:
                return from_image(PngImageFile(file)), 1
        return Bitmap(header.size, header.mode, self._bands), 1

    def _whole(self) -> bytes:
        """Return the file without its metadata."""
        start, end = self._data[0][0] - 8, sum(self._data[-1]) + 4
        self._file.seek(start)
        return b"".join((self._head, self._file.read(end - start), _chunk(b"IEND", b"")))

    def _bands(self, corners: Corners) -> Iterator[Image.Image]:
        header = self._image
        for rows in self._rows(corners[1], corners[3]):
            size = header.width, len(rows)
            band = Image.frombytes(header.mode, size, rows.tobytes(), "raw", header.tile[0].args)
            if header.palette:
                band.putpalette(header.palette)
            band.info = header.info
            yield band.crop((corners[0], 0, corners[2], len(rows)))

    def _samples(self, corners: Corners) -> Iterator[NDArray[Any]]:
        for rows in self._rows(corners[1], corners[3]):
            yield rows.view(">u2").reshape(len(rows), -1, self._channels)[
                :, corners[0] : corners[2]
            ]

    def _rows(self, top: int, bottom: int) -> Iterator[NDArray[np.uint8]]:
        """Yield bands of unfiltered rows, as bytes.

        A row's filter refers to the row above, so each band is decoded as a PNG of its own that
        starts with the last row of the band before.
        """
        bits = self._depth * self._channels
        row_bytes, pixel_bytes = (self._image.width * bits + 7) // 8, max(bits // 8, 1)
        inflater, pieces, above = zlib.decompressobj(), self._pieces(), bytes(row_bytes)
        for _, first, _, last in split((0, 0, self._image.width, bottom)):
            data, wanted = bytearray(b"\0" + above), (last - first + 1) * (row_bytes + 1)
            while len(data) < wanted:
                piece = inflater.unconsumed_tail or next(pieces, b"")
                more = inflater.decompress(piece, wanted - len(data))
                if not (piece or more):
                    raise UnreadableError("cut short")
                data += more
            shape = row_bytes // pixel_bytes, last - first + 1
            values = _libpng(
                _SIGNATURE
                + _chunk(b"IHDR", struct.pack(">IIBB3x", *shape, *_LAYOUTS[pixel_bytes]))
                + _chunk(b"IDAT", zlib.compress(data, 0))
                + _chunk(b"IEND", b"")
            )
            values = values.astype(values.dtype.newbyteorder(">"), copy=False)
            rows = values.reshape(shape[1], -1).view(np.uint8)[1:]
            above = rows[-1].tobytes()
            if last > top:
                yield rows[max(top - first, 0) :]

    def _pieces(self) -> Iterator[bytes]:
        """Yield the compressed pixels. One chunk may hold them all."""
        for offset, length in self._data:
            for start in range(0, length, 1 << 20):
                self._file.seek(offset + start)
                yield self._file.read(min(length - start, 1 << 20))


def _chunk(name: bytes, data: bytes) -> bytes:
    check = zlib.crc32(data, zlib.crc32(name))
    return b"".join((struct.pack(">I4s", len(data), name), data, struct.pack(">I", check)))


def _libpng(data: bytes) -> NDArray[Any]:
    import imagecodecs

    return np.atleast_3d(imagecodecs.png_decode(data))


def _metadata(name: bytes, chunk: bytes) -> dict[str, Any]:
    """Return a profile, or a text that may hold an orientation, as in Pillow's `info`."""
    key, value = chunk.split(b"\0", 1)
    if name != b"iCCP" and key not in _EXIF_TEXTS:
        return {}
    compressed = name != b"tEXt"
    if name == b"iTXt":
        compressed, value = bool(value[0]), value[2:].split(b"\0", 2)[2]
    elif compressed:
        value = value[1:]
    if compressed:
        value = zlib.decompressobj().decompress(value, _MOST_METADATA)
    if name == b"iCCP":
        return {"icc_profile": value}
    return {key.decode(): value if key == b"exif" else value.decode("latin-1")}
