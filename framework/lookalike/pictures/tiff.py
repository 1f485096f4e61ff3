"""Read TIFFs with tifffile, decoding only the strips or tiles that a region touches."""

import logging
import math
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from lookalike.core.boxes import Box
from lookalike.pictures.document import Decoded, Document, UnreadableError
from lookalike.pictures.geometry import Corners, Size, pixel_aspect, read_tags, upright_size
from lookalike.pictures.pixels import (
    Bitmap,
    Samples,
    band_rows,
    from_deep,
    image_of,
    in_array,
    in_file,
    render,
)
from lookalike.pictures.profiles import correction

# What stops a page from being read is raised. The rest would be printed without the file's name.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_MODES = {
    PHOTOMETRIC.MINISWHITE: "L",
    PHOTOMETRIC.MINISBLACK: "L",
    PHOTOMETRIC.PALETTE: "P",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.LOGL: "RGB",
    PHOTOMETRIC.LOGLUV: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "LAB",
    PHOTOMETRIC.ICCLAB: "LAB",
}
_FOR_LIBTIFF = (COMPRESSION.CCITTFAX3, COMPRESSION.THUNDERSCAN, COMPRESSION.CCIRLEW)
"""tifffile lacks the last two, and does not recover from the line errors of a fax."""
_PHOTOMETRIC = "PhotometricInterpretation"
_DOTS_PER_INCH = {2: 1, 3: 2.54, 4: 25.4, 5: 25_400}
"""By ResolutionUnit."""


class Tiff(Document):
    """Every page of a TIFF, without its thumbnails, pyramid levels and masks."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._file = file
        # These dialects would have their pages read as frames, which have no tags.
        self._tiff = tifffile.TiffFile(file, is_lsm=False, is_ndpi=False, is_scanimage=False)
        self._directories: list[int] = []
        above = None
        for number in range(len(self._tiff.pages)):
            with suppress(Exception):  # a bad page fails when it is asked for, and spares the rest
                page: Any = self._tiff.pages[number]
                if page.is_reduced or page.is_mask or _is_level_of(page, above):
                    continue
                above = page
            self._directories.append(number)
        if self._chain_is_broken():
            self._directories.append(len(self._tiff.pages))
        self._directories = self._directories or [0]
        self.pages = len(self._directories)

    def _chain_is_broken(self) -> bool:
        """Whether the last page points to one beyond the file's end."""
        form = self._tiff.tiff
        self._file.seek(self._tiff.pages.next_page_offset or 0)
        pointer = self._file.read(form.offsetsize).ljust(form.offsetsize, b"\0")
        return bool(struct.unpack(form.offsetformat, pointer)[0] >= self._tiff.filehandle.size)

    @property
    def is_raw(self) -> bool:
        """Whether it is a camera's: a DNG, or a preview with the sensor's data beneath it."""
        first = self._page_at(0)
        return bool(first.is_dng or (first.subifds and first.subfiletype == 1))

    def _page_at(self, directory: int) -> Any:
        if directory >= len(self._tiff.pages):
            raise UnreadableError("cut short")
        return self._tiff.pages[directory]

    def _page(self, page: int) -> Any:
        return self._page_at(self._directories[page])

    def size(self, page: int) -> Size:
        found = self._page(page)
        return upright_size((found.imagewidth, found.imagelength), _orientation(found))

    def aspect(self, page: int) -> float:
        found = self._page(page)
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            inch = _DOTS_PER_INCH.get(found.resolutionunit)
            (across, per_across), (down, per_down) = (found.tags[at].value for at in (282, 283))
            dots = across / per_across * (inch or 1), down / per_down * (inch or 1)
            return pixel_aspect(dots, _orientation(found), dpi=bool(inch))
        return 1

    def decode(self, page: int, share: float, region: Box) -> Decoded:
        found = self._page(page)
        return render(self._bitmap(found), share, region, _orientation(found), found.iccprofile)

    def differs_from_format_1(self) -> bool:
        def differs(page: Any) -> bool:
            mode = _MODES.get(page.photometric, "L")
            plain = page.dtype in (bool, np.uint8) and page.planarconfig == 1
            plain &= page.samplesperpixel == Image.getmodebands(mode) and _PHOTOMETRIC in page.tags
            return bool(not plain or page.is_tiled or correction(page.iccprofile, None, mode))

        return any(differs(self._page(page)) for page in range(self.pages))

    def _bitmap(self, page: Any) -> Bitmap:
        if page.photometric not in _MODES or page.dtype is None or page.dtype.kind == "c":
            raise ValueError("its samples are not grey levels or colours")
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if not page.is_final and max(ends) > self._tiff.filehandle.size:
            raise UnreadableError("cut short")
        size, mode = (page.imagewidth, page.imagelength), _MODES[page.photometric]
        if _needs_rgb_from_libtiff(page):
            rgb = imagecodecs.tiff_decode(self._bytes, index=page.index, asrgb=True)
            # libtiff flips the picture by its orientation, though it never transposes it.
            turn = (_stated_orientation(page) - 1) % 4
            rgb = rgb[:: -1 if turn in (2, 3) else 1, :: -1 if turn in (1, 2) else 1, :3]
            return _converted(size, "RGB", in_array(rgb), lambda band: image_of(band, "RGB"))
        if page.compression in _FOR_LIBTIFF:
            samples = in_array(imagecodecs.tiff_decode(self._bytes, index=page.index))
        elif page.is_final and page.planarconfig == 1:
            layout = page.samplesperpixel, self._tiff.byteorder + page.dtype.char
            samples = in_file(self._file, page.dataoffsets[0], page.imagewidth, *layout)
        else:
            samples = _Segments(self._file, page)
        return _interpreted(page, size, mode, samples)

    @cached_property
    def _bytes(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def close(self) -> None:
        self._tiff.close()


class _Segments:
    """The `Samples` of a page that is stored in strips or tiles. Of a volume, its first slice."""

    def __init__(self, file: BinaryIO, page: Any) -> None:
        self._file, self._page = file, page
        self._rows = page.tilelength or page.rowsperstrip
        self._columns = page.tilewidth or page.imagewidth
        self._across = math.ceil(page.imagewidth / self._columns)
        self._per_plane = math.prod(page.chunked) // page.shaped[0]

    def __call__(self, corners: Corners) -> Iterator[NDArray[Any]]:
        left, top, right, bottom = corners
        step = max(band_rows(right - left) // self._rows, 1) * self._rows
        for start in range(top - top % self._rows, bottom, step):
            rows = range(start, min(start + step, bottom), self._rows)
            columns = range(left - left % self._columns, right, self._columns)
            block = _joined([_joined([self._at(x, y) for x in columns], 1) for y in rows], 0)
            x, y = left - columns[0], max(top - start, 0)
            yield from in_array(block)((x, y, x + right - left, min(bottom - start, len(block))))

    def _at(self, x: int, y: int) -> NDArray[Any]:
        """Return every plane of the segment that starts here."""
        page, planes = self._page, []
        first = y // self._rows * self._across + x // self._columns
        rows, columns = min(self._rows, page.imagelength - y), page.imagewidth - x
        for index in range(first, self._per_plane * page.shaped[0], self._per_plane):
            self._file.seek(page.dataoffsets[index])
            data = self._file.read(page.databytecounts[index]) or None
            values, _, shape = page.decode(data, index, jpegtables=page.jpegtables)
            if values is None:  # a sparse file leaves out what is empty
                values = np.full(shape, page.nodata, page.dtype)
            planes.append(values[0, :rows, :columns])
        return _joined(planes, 2)


def _joined(arrays: list[NDArray[Any]], axis: int) -> NDArray[Any]:
    """Concatenate, without copying a lone array, which may be the whole picture."""
    return np.concatenate(arrays, axis) if len(arrays) > 1 else arrays[0]


def _interpreted(page: Any, size: Size, mode: str, stored: Samples) -> Bitmap:
    """Return the picture that a page's samples stand for."""
    colours = Image.getmodebands(mode)
    if page.samplesperpixel < colours:
        raise ValueError("it has too few samples for its colours")
    channels, alpha = list(range(colours)), ""
    # Old programs wrote RGBA without saying what the fourth sample is.
    extras = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (page.samplesperpixel == colours + 1)
    for at, extra in enumerate(extras, page.samplesperpixel - len(extras)):
        if extra != EXTRASAMPLE.UNSPECIFIED and not alpha:
            channels.append(at)
            alpha = "a" if extra == EXTRASAMPLE.ASSOCALPHA else "A"

    def samples(corners: Corners) -> Iterator[NDArray[Any]]:
        every = len(channels) == page.samplesperpixel
        return (band if every else band[..., channels] for band in stored(corners))

    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # 5-6-5 is widened
    # tifffile's default for a missing tag suits only a fax.
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and (
        bits == 1 or _PHOTOMETRIC in page.tags
    )
    if mode in ("L", "RGB") and (bits > 8 or page.dtype.kind == "i"):
        no_data = page.nodata if "GDAL_NODATA" in page.tags else None
        deep = from_deep(
            size, samples, mode + alpha, white=2**bits - 1 if bits % 8 else None, no_data=no_data
        )
        if not inverted:
            return deep
        curve = [*range(255, -1, -1), *range(256 if alpha else 0)]
        return Bitmap(size, mode, lambda part: (band.point(curve) for band in deep.bands(part)))

    def in_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
        if values.dtype.kind == "f":
            return np.asarray(np.rint(np.nan_to_num(values).clip(0, 1) * 255), np.uint8)
        if bits < 8:
            return values.astype(np.uint8) * np.uint8(255 // (2**bits - 1))
        return (values >> (bits - 8) if bits > 8 else values).astype(np.uint8, copy=False)

    if mode == "P":
        # Some programs fill the 16-bit colour map with 8-bit values.
        palette = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)

    def convert(band: NDArray[Any]) -> Image.Image:
        if mode == "P":
            image = image_of(palette.take(band[..., 0], axis=0, mode="clip"), "RGB")
        else:
            values = in_bytes(band[..., :colours])
            if page.photometric == PHOTOMETRIC.ICCLAB:
                values = values ^ np.array([0, 128, 128], np.uint8)
            image = image_of(~values if inverted else values, mode)
        if not alpha:
            return image
        opacity = image_of(in_bytes(band[..., -1:]), "L")
        return Image.merge("RGB" + alpha, (*image.convert("RGB").split(), opacity))

    return _converted(size, "RGBA" if alpha and mode in ("CMYK", "LAB") else mode, samples, convert)


def _converted(
    size: Size, mode: str, samples: Samples, convert: Callable[[NDArray[Any]], Image.Image]
) -> Bitmap:
    return Bitmap(size, mode, lambda corners: map(convert, samples(corners)))


def _needs_rgb_from_libtiff(page: Any) -> bool:
    """Whether the colours are in a form that tifffile does not bring to RGB."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return bool(page.compression != COMPRESSION.JPEG or page.planarconfig != 1)
    logarithmic = page.photometric in (PHOTOMETRIC.LOGL, PHOTOMETRIC.LOGLUV)
    return bool(logarithmic or page.compression == COMPRESSION.OJPEG)


def _is_level_of(page: Any, above: Any) -> bool:
    """Whether a page is a pyramid's level that lacks its mark: tiled, and reduced by 2, 4, ..."""
    if above is None or not (page.is_tiled and above.is_tiled):
        return False
    factor = 2 ** round(math.log2(above.imagewidth / page.imagewidth))
    sides = (page.imagewidth, above.imagewidth), (page.imagelength, above.imagelength)
    return factor > 1 and all(abs(side - full / factor) <= 1 for side, full in sides)


def _stated_orientation(page: Any) -> int:
    stated = page.tags.valueof("Orientation")
    return int(stated) if stated in range(1, 9) else 1


def _orientation(page: Any) -> int:
    if "Orientation" in page.tags or "XMP" not in page.tags:
        return _stated_orientation(page)
    carrier = Image.Image()
    carrier.info["xmp"] = page.tags.valueof("XMP")
    return read_tags(carrier)[0]
