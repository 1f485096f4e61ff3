"""Whole pictures for a data set, in files that every trainer reads as we did."""

import hashlib
import io
from contextlib import suppress
from typing import NamedTuple

from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from lookalike.core.hits import Hit
from lookalike.formats.originals import encoded, original
from lookalike.pictures.formats import HEAD_BYTES, sniff
from lookalike.pictures.identity import content_id, digest_of

_SUFFIXES = {"Jpeg": ".jpg", "Png": ".png"}
_PHOTOGRAPHS = ("Jpeg", "Heif", "Raw")
"""As PNG they would be many times their size."""


class Copy(NamedTuple):
    """An upright 8-bit JPEG or PNG of one page."""

    data: bytes
    suffix: str
    pixels: bytes
    """A digest, which is the same for one picture in two files."""


def copy_of(found: list[Hit]) -> Copy:
    """Return the picture that these hits are on: the file's own bytes if they will do."""
    hit = found[0]
    pixels = original(hit).pixels
    digest, kind = hashlib.sha256(pixels.tobytes()).digest(), None
    with suppress(OSError), hit.path.open("rb") as file:
        kind = sniff(head := file.read(HEAD_BYTES))
        if kind in _SUFFIXES:
            data = head + file.read()
            searched = hit.content in ("", content_id(digest_of(data), len(data)))
            if searched and _is_plain(data, kind):
                return Copy(data, _SUFFIXES[kind], digest)
    image = Image.fromarray(pixels)
    if kind in _PHOTOGRAPHS and max(image.size) <= 65_500:  # JPEG's limit
        return Copy(encoded(image, "JPEG", quality=95, subsampling=0), ".jpg", digest)
    return Copy(encoded(image, "PNG", compress_level=3), ".png", digest)


def _is_plain(data: bytes, kind: str) -> bool:
    """Whether a JPEG or PNG is upright, opaque and 8-bit grey or RGB."""
    # Ultralytics takes a JPEG with any other ending for damaged, and writes it anew.
    fits = data.endswith(b"\xff\xd9") if kind == "Jpeg" else data[24] == 8
    opener = JpegImagePlugin.JpegImageFile if kind == "Jpeg" else PngImagePlugin.PngImageFile
    with suppress(Exception), opener(io.BytesIO(data)) as image:  # as a trainer would fail
        upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return fits and upright and image.mode in ("L", "RGB") and not image.has_transparency_data
    return False
