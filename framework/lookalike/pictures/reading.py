"""Decode a file, a PIL image or an array to upright 8-bit RGB pixels."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from lookalike.arrays import Bytes
from lookalike.errors import PictureError

PictureLike = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]
Scale = Callable[[int, int], float]
"""From a picture's upright width and height, the least share of its resolution that is needed."""


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright pixels, which may be coarser than the original that boxes refer to."""

    pixels: Bytes
    """(rows, columns, 3), C-contiguous."""
    size: tuple[int, int]
    """The original's upright width and height."""


def read_picture(source: PictureLike, page: int = 1, scale: Scale | None = None) -> Picture:
    """Return one page. With `scale`, it is reduced to between one and two times that share."""
    if isinstance(source, np.ndarray):
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        return Picture(np.asarray(source.convert("RGB")), source.size)
    try:
        with Path(os.fsdecode(source)).open("rb") as file:
            image = ImageOps.exif_transpose(Image.open(file)).convert("RGB")
    except OSError as error:
        raise PictureError(str(source), str(error)) from error
    factor = max(1, math.floor(1 / scale(*image.size))) if scale else 1
    return Picture(np.asarray(image.reduce(factor)), image.size)


def read_pages(path: Path, scale: Scale | None = None) -> Iterator[Picture]:
    """Yield a file's pages one at a time. Our own outputs have none."""
    yield read_picture(path, 1, scale)
