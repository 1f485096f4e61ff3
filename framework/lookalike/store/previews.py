"""Copies of large pictures as JPEG tiles, from which a search reads a region without waiting.

A preview is rows of bytes: a count, that many int32 (the width and height of each level, and then
where each tile ends), and the tiles, level by level and row by row.
"""

import io
import itertools
import math

import numpy as np
from PIL import Image

from lookalike.core.arrays import Arrays
from lookalike.core.boxes import Box
from lookalike.pictures.reader import Picture

NAME = "(previews)"
"""Their name among an index's components, which no plugin can have."""
QUICK_PIXELS = 500_000
"""A picture of no more is read as quickly from its own file, and has no preview."""
_TILE, _ROW_BYTES, _LEVELS, _STEP, _QUALITY = 160, 256, 3, 3, 80


def make_preview(picture: Picture, pixels: float) -> Arrays:
    """Return the rows of a whole picture's preview, whose finest level has at most so many."""
    image, sizes, tiles = Image.fromarray(picture.pixels), list[int](), list[bytes]()
    if (share := math.sqrt(pixels / (image.width * image.height))) < 0.9:
        from lookalike.compute.resizing import resize

        rows, columns = (math.ceil(side * share) for side in picture.pixels.shape[:2])
        image = Image.fromarray(resize(picture.pixels, rows, columns))
    for _ in range(_LEVELS):
        sizes += image.size
        for y, x in itertools.product(*(range(0, side, _TILE) for side in image.size[::-1])):
            tile = image.crop((x, y, min(x + _TILE, image.width), min(y + _TILE, image.height)))
            tile.save(buffer := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
            tiles.append(buffer.getvalue())
        image = image.reduce(_STEP)
    numbers = [*sizes, *itertools.accumulate(map(len, tiles))]
    data = b"".join([np.array([len(numbers), *numbers], "<i4").tobytes(), *tiles])
    data += bytes(-len(data) % _ROW_BYTES)
    return {"bytes": np.frombuffer(data, np.uint8).reshape(-1, _ROW_BYTES)}


def read_preview(rows: Arrays, size: tuple[int, int], region: Box, share: float) -> Picture:
    """Return the tiles that a region touches, from the coarsest level that has this resolution.

    size, region : the original's, and a box inside it
    """
    data = rows["bytes"].reshape(-1)
    start = 4 + 4 * int(data[:4].view("<i4")[0])
    numbers = data[4:start].view("<i4")
    sizes, ends = (
        numbers[: 2 * _LEVELS].reshape(-1, 2),
        start + np.append(0, numbers[2 * _LEVELS :]),
    )
    level = max(int(np.count_nonzero(sizes[:, 0] >= share * size[0])) - 1, 0)
    grids, scales = -(-sizes // _TILE), sizes[level] / size
    start, stop = np.reshape(region.corners, (2, 2)) * scales / _TILE
    first = np.minimum(start.astype(int), grids[level] - 1)
    last = np.clip(np.ceil(stop).astype(int), first + 1, grids[level])
    (left, top), (right, bottom) = (
        np.minimum(each * _TILE, sizes[level]).tolist() for each in (first, last)
    )
    image, before = (
        Image.new("RGB", (right - left, bottom - top), None),
        grids[:level].prod(axis=1).sum(),
    )
    for y, x in itertools.product(range(top, bottom, _TILE), range(left, right, _TILE)):
        at = before + y // _TILE * grids[level, 0] + x // _TILE
        sides, tile = (min(right - x, _TILE), min(bottom - y, _TILE)), data[ends[at] : ends[at + 1]]
        # Straight to the decoder, as reading a header in Python would take longer than the pixels.
        image.paste(
            Image.frombytes("RGB", sides, tile.tobytes(), "jpeg", "RGB", ""), (x - left, y - top)
        )
    return Picture(
        np.asarray(image), size, Box(left, top, *image.size).scaled(*(1 / scales).tolist())
    )
