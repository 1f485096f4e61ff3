"""Decode a file, a PIL image or an array to upright 8-bit RGB pixels."""

import io
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.core.arrays import Bytes
from lookalike.core.boxes import Box, BoxLike
from lookalike.core.errors import PictureError
from lookalike.core.queries import PictureLike
from lookalike.pictures.document import Decoded, Document, UnreadableError
from lookalike.pictures.formats import HEAD_BYTES, RAW_SUFFIXES, sniff
from lookalike.pictures.geometry import WHOLE, Size, stretch_of, touched
from lookalike.pictures.identity import content_of
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.pixels import from_array, render
from lookalike.pictures.raster import Raster, open_raster
from lookalike.pictures.seal import seal_holds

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
    aspect: float = 1.0
    """The width over the height of the original's pixels. A fax's are not square."""

    def in_pixels(self, box: Box) -> Box:
        """Return where a box of the original is among these pixels."""
        (rows, columns, _), part = self.pixels.shape, self.part or Box(0, 0, *self.size)
        return box._replace(x=box.x - part.x, y=box.y - part.y).scaled(
            columns / part.width, rows / part.height
        )

    def cropped(self, box: Box) -> "Picture":
        """Return a whole picture's pixels that a box touches, so that the rest can be freed."""
        rows, columns, _ = self.pixels.shape
        left, top, right, bottom = touched(_shares(box, self.size), (columns, rows))
        pixels = self.pixels[top:bottom, left:right].copy()
        return replace(self, pixels=pixels, part=_part(box, self.size, (columns, rows)))

    def squared(self) -> "Picture":
        """Return the picture in square pixels, as a viewer shows it. `in_pixels` still holds."""
        if self.aspect == 1:
            return self
        (rows, columns, _), part = self.pixels.shape, self.part or Box(0, 0, *self.size)
        across, down = stretch_of(self.aspect * (part.width / columns) / (part.height / rows))
        size = round(columns * across), round(rows * down)
        image = Image.fromarray(self.pixels).resize(size, Image.Resampling.BICUBIC)
        return replace(self, pixels=np.asarray(image))


def _shares(box: Box, size: Size) -> Box:
    return box.clipped(*size).scaled(1 / size[0], 1 / size[1])


def _part(box: Box, size: Size, reduced: Size) -> Box:
    """Return what the pixels that a box touches cover, in a picture reduced from this size."""
    left, top, right, bottom = touched(_shares(box, size), reduced)
    pixels = Box(left, top, right - left, bottom - top)
    return pixels.scaled(size[0] / reduced[0], size[1] / reduced[1])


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
        (width, height), (across, down) = self.size(page), stretch_of(self.aspect(page))
        return round(width * across), round(height * down)

    def aspect(self, page: int) -> float:
        """Return the width over the height of a page's upright pixels."""
        with _blaming(self.name, page):
            return self._document.aspect(page - 1)

    def read(self, page: int, scale: Scale | None = None, region: Box | None = None) -> Picture:
        """Return a page, or the part that `region` touches. See `read_picture`."""
        size, aspect = self.size(page), self.aspect(page)
        # The side that a viewer stretches needs that much more of its resolution.
        share = min(scale(*size) * max(stretch_of(aspect)), 1) if scale else 1
        shares = WHOLE if region is None else _shares(region, size)
        if not shares.width * shares.height:
            raise PictureError(self.name, f"{region} is outside its {size[0]}×{size[1]} pixels")
        with _blaming(self.name, page):
            image, whole = self._document.decode(page - 1, share, shares)
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        return Picture(pixels, size, region and _part(region, size, whole), aspect)


def read_picture(
    source: PictureLike,
    page: int = 1,
    scale: Scale | None = None,
    *,
    region: BoxLike | None = None,
    content: str = "",
) -> Picture:
    """Return one page. With `scale`, it is reduced to between one and two times that share.

    region : a box of the original. Only the pixels that it touches are returned.
    content : a `Hit.content`. A file that has other bytes is refused.

    >>> picture = read_picture("query.jpg", region=(100, 50, 200, 150))
    >>> picture.size, picture.pixels.shape
    ((512, 512), (150, 200, 3))
    """
    with open_pages(source, content) as pages:
        return pages.read(page, scale, None if region is None else Box.of(region))


def is_our_output(path: Path) -> bool:
    """Whether a file is a picture that we wrote as a result."""
    try:
        with open_pages(path) as pages:
            return pages.ours
    except PictureError:
        return False


def differs_from_format_1(path: Path) -> bool:
    """Whether, by its header, a file may be read otherwise than for an index of format 1."""
    try:
        with open_pages(path) as pages, _blaming(pages.name):
            oblong = any(pages.aspect(page + 1) != 1 for page in range(pages.count))
            return oblong or pages._document.differs_from_format_1()
    except PictureError:
        return True


class _Array(Document):
    """The caller's own numbers, which are never changed."""

    def __init__(self, array: NDArray[Any]) -> None:
        if array.ndim != 2 and not (array.ndim == 3 and 1 <= array.shape[2] <= 4):
            raise UnreadableError(
                f"its shape is {array.shape}, not (rows, columns) or"
                " (rows, columns, 1 to 4 channels)"
            )
        if array.dtype.kind not in "buif":
            raise UnreadableError(f"it holds {array.dtype}, not real numbers")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise UnreadableError("it holds NaN or infinity; replace them, as np.nan_to_num does")
        self._array = array

    def size(self, page: int) -> Size:
        return self._array.shape[1], self._array.shape[0]

    def decode(self, page: int, share: float, region: Box) -> Decoded:
        return render(from_array(self._array), share, region)


_LOADING = threading.Lock()


@contextmanager
def open_pages(source: PictureLike, content: str = "") -> Iterator[Pages]:
    """Open a picture or a document without decoding it."""
    name = _describe(source)
    if isinstance(source, np.ndarray | Image.Image):
        with _blaming(name):
            if isinstance(source, Image.Image):
                with _LOADING:  # two threads may be given one query
                    source.load()  # which turns a TIFF upright
            in_memory = _Array(source) if isinstance(source, np.ndarray) else Raster(source)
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
            document.ours = document.ours and seal_holds(file) is not False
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
    if kind == "Tiff" and not named_raw:
        from lookalike.pictures.tiff import Tiff

        if not (tiff := Tiff(file)).is_raw:
            return tiff
    if named_raw or kind in ("Raw", "Tiff"):
        from lookalike.pictures.camera import CameraRaw

        return CameraRaw(file)
    if kind == "Pdf":
        from lookalike.pictures.pdf import Pdf

        return Pdf(file)
    if kind == "Png":
        from lookalike.pictures.png import Png

        return Png(file)
    if kind is None:
        raise UnreadableError("not an image in a format that lookalike reads")
    return open_raster(file, kind)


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
