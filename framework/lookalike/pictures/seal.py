"""Mark a single picture as our result, so that it is known anywhere, and an edit shows.

EXIF's Software says that we made it. Many editors keep that, so ImageUniqueID holds the length and
CRC-32 of the rest of the file.
"""

import re
import struct
import zlib
from typing import BinaryIO

from lookalike.pictures.formats import HEAD_BYTES, OUTPUT_SOFTWARE, sniff

_SEAL = re.compile(rb"lookalike-([0-9a-f]{13})-([0-9a-f]{8})\0")
_AFTER_HEADER = {"Png": 33, "Jpeg": 20}
"""Where IHDR and JFIF end, which must come first."""


def sealed(picture: bytes) -> bytes:
    """Return a PNG or JPEG that Pillow has written without EXIF, with our mark."""
    from PIL import ExifTags, Image

    kind = sniff(picture[:HEAD_BYTES]) or ""
    head, rest = picture[: _AFTER_HEADER[kind]], picture[_AFTER_HEADER[kind] :]
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = OUTPUT_SOFTWARE
    exif[ExifTags.Base.ImageUniqueID] = f"lookalike-{len(rest):013x}-{zlib.crc32(rest):08x}"
    tags = exif.tobytes()
    if kind == "Jpeg":
        return head + struct.pack(">HH", 0xFFE1, len(tags) + 2) + tags + rest
    chunk = b"eXIf" + tags.removeprefix(b"Exif\0\0")
    length, check = (struct.pack(">I", n) for n in (len(chunk) - 4, zlib.crc32(chunk)))
    return head + length + chunk + check + rest


def seal_holds(file: BinaryIO) -> bool | None:
    """Return whether an open file is as it was sealed, or None if it has no seal."""
    file.seek(0)
    if not (seal := _SEAL.search(head := file.read(HEAD_BYTES))):
        return None
    length, crc = (int(number, 16) for number in seal.groups())
    return zlib.crc32((head + file.read())[-length:]) == crc
