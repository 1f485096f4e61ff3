"""As little of a query's picture as a search looks at, to stand in for the whole of it."""

import io
import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from PIL import ExifTags, Image, JpegImagePlugin

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.queries import Example
from lookalike.formats.originals import encoded
from lookalike.pictures.geometry import read_tags, stored_corners, touched, upright_size
from lookalike.pictures.jpeg import decode_jpeg
from lookalike.pictures.raster import REDUCTIONS
from lookalike.pictures.reader import open_pages

_MOST_PIXELS = 8_000_000
_MARGIN = 0.3
"""Of a box's mean side. Features and matchers see a little beyond the box."""
_TURNED_MARGIN = 0.7
"""Of its longer side."""
_STEPS = 1, 2, 4, 8

Side = Annotated[int, Meta(ge=1, le=1 << 20)]
Offset = Annotated[int, Meta(ge=0, le=1 << 20)]


class Part(Struct):
    """Some pixels as a PNG, and where they lie in a picture of what size."""

    png: bytes
    corner: tuple[Offset, Offset]
    size: tuple[Side, Side]

    def restored(self) -> Image.Image:
        """Return the picture, blank but for these."""
        try:
            pixels = Image.open(io.BytesIO(self.png), formats=["PNG"])
            whole = Image.new("L" if pixels.mode == "L" else "RGB", self.size, "white")
            whole.paste(pixels, self.corner)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            raise LookalikeError("The picture in the record is damaged.") from None
        return whole


class Excerpt(Struct, omit_defaults=True):
    """The pixels in and round a box."""

    parts: Annotated[list[Part], Meta(min_length=1, max_length=len(_STEPS))]
    """A JPEG's decoder reduces it in its own way, so it has one for each factor, as stored."""
    orientation: Annotated[int, Meta(ge=1, le=8)] = 1
    profile: bytes = b""
    aspect: Annotated[float, Meta(ge=0.01, le=100)] = 1.0

    def restored(self) -> Image.Image:
        """Return an image that is read as the original is, as far as these pixels go."""
        images, exif = [part.restored() for part in self.parts], Image.Exif()
        exif[ExifTags.Base.Orientation] = self.orientation
        dpi = upright_size((1000, round(1000 * self.aspect)), self.orientation)
        whole: Any = images[0]
        whole.info = {"exif": exif.tobytes(), "icc_profile": self.profile or None, "dpi": dpi}
        if len(images) == len(_STEPS):
            whole.info[REDUCTIONS] = dict(zip(_STEPS, images, strict=True))
        whole.filename = self.parts[0].png  # `exclude_own` asks for a file, and excludes nothing
        return images[0]


def excerpt_of(example: Example, *, turned: bool) -> Excerpt | None:
    """Return an example's, unless it would be too large.

    turned : whether the search turns it, and so sees further
    """
    with open_pages(example.image, example.content) as pages:
        size = pages.size(example.page)
        box = example.box_within(*size)
        longer = max(box.width, box.height)
        mean = max(math.sqrt(box.width * box.height), longer / 3)  # a strip has few, large cells
        region = box.grown(_TURNED_MARGIN * longer if turned else _MARGIN * mean).clipped(*size)
        if region.width * region.height > _MOST_PIXELS:
            return None
        excerpt = _of_jpeg(example.image, region.scaled(1 / size[0], 1 / size[1]))
        if excerpt is None:
            picture = pages.read(example.page, None, region)
            left, top, *_ = map(round, picture.part or region)
            excerpt = Excerpt([Part(_png(Image.fromarray(picture.pixels)), (left, top), size)])
        excerpt.aspect = float(pages.aspect(example.page))
    return excerpt


def _of_jpeg(source: object, shares: Box) -> Excerpt | None:
    if not isinstance(source, bytes | str | Path):
        return None
    file = io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb")  # noqa: SIM115
    with file, suppress(OSError, SyntaxError):
        header, parts = JpegImagePlugin.JpegImageFile(file), []
        orientation = read_tags(header)[0]
        for step in _STEPS if header.mode in ("L", "RGB") and 1 <= orientation <= 8 else ():
            file.seek(0)
            image, _ = decode_jpeg(file, JpegImagePlugin.JpegImageFile(file), 1 / step)
            upright = touched(shares, upright_size(image.size, orientation))
            corners = stored_corners(upright, image.size, orientation)
            parts.append(Part(_png(image.crop(corners)), corners[:2], image.size))
        if parts:
            return Excerpt(parts, orientation, header.info.get("icc_profile") or b"")
    return None


def _png(image: Image.Image) -> bytes:
    image.info = {}
    return encoded(image, "PNG")
