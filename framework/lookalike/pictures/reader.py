"""Decode a file, a PIL image or an array to upright 8-bit RGB pixels."""

import io
import math
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

from lookalike.core.arrays import Bytes
from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.queries import PictureLike
from lookalike.pictures.document import Document, UnreadableError
from lookalike.pictures.formats import HEAD_BYTES, RAW_SUFFIXES, sniff
from lookalike.pictures.identity import content_of
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.pixels import flatten, image_from_array, read_tags, upright, upright_size
from lookalike.pictures.raster import Raster, Tiff, tiff_is_raw

Scale = Callable[[int, int], float]
"""From a picture's upright width and height, the least share of its resolution that is needed."""

MAX_PIXELS = 1_000_000_000
MIN_SIDE = 16


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels, which may be coarser than the original that boxes refer to."""

    pixels: Bytes
    """(rows, columns, 3), C-contiguous and read-only."""
    size: tuple[int, int]
    """The original's upright width and height."""
    part: Box | None = None
    """What the pixels cover, if not all of the original."""

    def in_pixels(self, box: Box) -> Box:
        """Return where a box of the original is among these pixels."""
        (rows, columns, _), part = self.pixels.shape, self.part or Box(0, 0, *self.size)
        return box._replace(x=box.x - part.x, y=box.y - part.y).scaled(
            columns / part.width, rows / part.height
        )

    def cropped(self, box: Box) -> "Picture":
        """Return a whole picture's pixels that a box touches, so that the rest can be freed."""
        rows, columns, _ = self.pixels.shape
        left, top, right, bottom = self.in_pixels(box).clipped(columns, rows).corners
        x, y = int(left), int(top)
        pixels = self.pixels[y : math.ceil(bottom), x : math.ceil(right)].copy()
        part = Box(x, y, pixels.shape[1], pixels.shape[0]).scaled(
            self.size[0] / columns, self.size[1] / rows
        )
        return Picture(pixels, self.size, part)


class Pages:
    """An open file's pages, counted from 1. Every failure is a PictureError."""

    def __init__(self, document: Document, name: str) -> None:
        self._document, self.name = document, name
        self.count = document.pages
        self.ours = document.ours
        """Whether it is a picture that we wrote as a result."""

    def size(self, page: int) -> tuple[int, int]:
        """Return a page's upright width and height, from the file's header."""
        if not 1 <= page <= self.count:
            has = "only page 1" if self.count == 1 else f"pages 1 to {self.count}"
            raise PictureError(self.name, f"no page {page}; it has {has}")
        with _blaming(self.name, page):
            width, height = self._document.size(page - 1)
            if min(width, height) < MIN_SIDE:
                raise UnreadableError(
                    f"too small ({width}×{height}; a side needs {MIN_SIDE} pixels)"
                )
            if width * height > MAX_PIXELS:
                limit = f"{MAX_PIXELS // 10**6:,} megapixels"
                raise UnreadableError(f"too large ({width}×{height}; the limit is {limit})")
        return width, height

    def shown_size(self, page: int) -> tuple[int, int]:
        """Return a page's width and height in square pixels, as a viewer shows it."""
        return self.size(page)

    def read(self, page: int, scale: Scale | None = None, region: Box | None = None) -> Picture:
        """Return a page, or the part that `region` touches. See `read_picture`."""
        size = self.size(page)
        share = min(scale(*size), 1) if scale else 1
        with _blaming(self.name, page):
            image = self._document.decode(page - 1, share)
            whole = Picture(
                np.asarray(image if image.mode == "RGB" else image.convert("RGB")), size
            )
        return whole.cropped(region) if region else whole


def read_picture(
    source: PictureLike,
    page: int = 1,
    scale: Scale | None = None,
    *,
    region: Box | None = None,
    content: str = "",
) -> Picture:
    """Return one page. With `scale`, it is reduced to between one and two times that share.

    region : a box of the original. Only the pixels that it touches are returned.
    content : a `Hit.content`. A file that has other bytes is refused.
    """
    with open_pages(source, content) as pages:
        return pages.read(page, scale, region)


def is_our_output(path: Path) -> bool:
    """Whether a file is a picture that we wrote as a result."""
    try:
        with open_pages(path) as pages:
            return pages.ours
    except PictureError:
        return False


class _InMemory(Document):
    """The caller's own image, which is never changed."""

    def __init__(self, image: Image.Image) -> None:
        image.load()
        self._image = image
        self._orientation, _ = read_tags(image)

    def size(self, page: int) -> tuple[int, int]:
        return upright_size(self._image.size, self._orientation)

    def decode(self, page: int, share: float) -> Image.Image:
        return upright(flatten(self._image, share), self._orientation)


@contextmanager
def open_pages(source: PictureLike, content: str = "") -> Iterator[Pages]:
    """Open a picture or a document without decoding it."""
    name = _describe(source)
    if isinstance(source, np.ndarray | Image.Image):
        with _blaming(name):
            image = image_from_array(source) if isinstance(source, np.ndarray) else source
            in_memory = _InMemory(image)
        yield Pages(in_memory, name)
        return
    with _blaming(name):
        file = io.BytesIO(source) if isinstance(source, bytes) else _open_file(Path(source))
    with file:
        with _blaming(name):
            if content and not isinstance(source, bytes) and content_of(file) != content:
                raise UnreadableError("it has changed since it was indexed")
            file.seek(0)
            document = _open_document(file, name[name.rfind(".") :].lower())
        with closing(document):
            yield Pages(document, name)


def _open_file(path: Path) -> BinaryIO:
    if path.is_symlink() and not path.exists():
        raise UnreadableError("broken link")
    mode = path.stat().st_mode
    if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
        raise UnreadableError(
            "a folder, not a file" if stat.S_ISDIR(mode) else "not a regular file"
        )
    return path.open("rb")


def _open_document(file: BinaryIO, suffix: str) -> Document:
    """Choose the decoder by content. The suffix speaks only for RAW, which has many disguises."""
    head = file.read(HEAD_BYTES)
    if not head:
        raise UnreadableError("empty file")
    kind = sniff(head)
    named_raw = kind in ("Tiff", None) and suffix in RAW_SUFFIXES
    if named_raw or kind == "Raw" or (kind == "Tiff" and tiff_is_raw(file)):
        from lookalike.pictures.camera import CameraRaw

        return CameraRaw(file)
    if kind == "Pdf":
        from lookalike.pictures.pdf import Pdf

        return Pdf(file)
    if kind is None:
        raise UnreadableError("not an image in a format that lookalike reads")
    return Tiff(file) if kind == "Tiff" else Raster(file, kind)


def _describe(source: object) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    for kind, name in ((bytes, "the file"), (Image.Image, "the image"), (np.ndarray, "the array")):
        if isinstance(source, kind):
            return name
    raise PictureError(
        f"a {type(source).__name__}", "give a path, a file's bytes, a PIL image or a NumPy array"
    )


@contextmanager
def _blaming(name: str, page: int = 1) -> Iterator[None]:
    """Raise any failure as a PictureError: decoders fail on bad files in every possible way."""
    try:
        yield
    except Exception as error:
        cause = _cause(error)
        raise PictureError(name, f"page {page}: {cause}" if page > 1 else cause) from error


def _cause(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, MemoryError):
        return "not enough memory"
    if isinstance(error, Image.DecompressionBombError):
        return "too large for this format's decoder; save it as TIFF, PNG or JPEG"
    if isinstance(error, OSError) and error.errno:
        return plain_cause(error)
    detail = " ".join(str(error).split()).rstrip(".")[:80] or type(error).__name__
    return "cut short" if "truncated" in detail.lower() else f"damaged or unsupported ({detail})"
