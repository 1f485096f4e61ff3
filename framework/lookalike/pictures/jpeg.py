"""Decode JPEGs at a reduced size, and tell a whole one from one that has lost pixels.

Pillow refuses a file that lacks only its end marker, yet silently makes up the rest of one whose
data stops early at a marker or runs into zeros. Those signs are cheap to see, and only then is the
file examined.
"""

import io
import os
import re
from typing import BinaryIO

from PIL import Image, ImageChops
from PIL.JpegImagePlugin import JpegImageFile

from lookalike.pictures.document import UnreadableError

_END = b"\xff\xd9"
_ZEROS = bytes(32)
# Read as picture data wherever the real data stops, even if that is at a restart marker.
_NOISE = b"".join(bytes(range(37, 255, 7)) + bytes([0xFF, 0xD0 + n]) for n in range(8))
_HUGE = 50_000_000
"""Pictures of more pixels are examined at an eighth of their size, to bound memory."""
_TOLERANCE = 1.02
"""How much coarser than asked a picture may be, if that lets the decoder skip more."""


def step_for(share: float) -> int:
    """Return the factor by which the decoder reduces a picture of which so much is needed."""
    return next((step for step in (8, 4, 2) if step * share <= _TOLERANCE), 1)


def decode_jpeg(file: BinaryIO, image: JpegImageFile, share: float) -> tuple[Image.Image, int]:
    """Return the pixels of a just-opened JPEG, and the factor by which they are reduced."""
    step = step_for(share)
    try:
        _load(image, step)
    except OSError:
        pass
    else:
        file.seek(-len(_ZEROS), os.SEEK_END)
        corner = image.getpixel((image.width - 1, image.height - 1))
        # The decoder fills missing blocks with the middle value of each channel.
        if file.read() != _ZEROS and corner not in (128, (128,) * 3, (127,) * 4):
            return image, step
    file.seek(0)
    return _load(JpegImageFile(io.BytesIO(_whole_stream(file.read()))), step), step


def _load(image: JpegImageFile, step: int) -> JpegImageFile:
    if step > 1:
        image.draft(None, (image.width // step, image.height // step))
    image.load()
    return image


def _whole_stream(data: bytes) -> bytes:
    """Return the stream with its end marker, if no pixel depends on what follows the data."""
    file = io.BytesIO(data)
    header = JpegImageFile(file)
    end = data.find(_END, file.tell())
    first_scan = data.rfind(b"\xff\xda", 0, file.tell())
    if end >= 0:
        data = data[:end]
    elif data.endswith(_ZEROS):
        data = data.rstrip(b"\0")
    data = data.rstrip(b"\xff")
    if header.info.get("progressive") and not _has_every_scan(data[first_scan:], header.layers):
        raise UnreadableError("cut short")
    step = 8 if header.width * header.height > _HUGE else 1
    plain, noisy = (
        _load(JpegImageFile(io.BytesIO(data + tail + _END)), step) for tail in (b"", _NOISE)
    )
    if ImageChops.difference(plain, noisy).getbbox(alpha_only=False):
        raise UnreadableError("cut short")
    return data + _END


def _has_every_scan(scans: bytes, components: int) -> bool:
    """Whether a progressive stream has begun the last bit of every coefficient (T.81, B.2.3)."""
    finished: set[tuple[int, int]] = set()
    for start in re.finditer(rb"\xff\xda\0(.)", scans, re.S):
        fields = scans[start.end() : start.end() + start[1][0] - 2]
        if len(fields) >= 6 and fields[-1] & 0x0F == 0:
            band = range(fields[-3], fields[-2] + 1)
            finished.update((component, k) for component in fields[1:-3:2] for k in band)
    return len(finished) >= 64 * components
