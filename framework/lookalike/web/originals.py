"""The pixels of the original files, for zooming and for queries."""

import math
import threading
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from PIL import Image

from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.queries import Example
from lookalike.core.traits import Traits
from lookalike.interfaces.view import Patch
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.pictures.reader import read_picture
from lookalike.web.collection import Entry
from lookalike.web.recent import Recent

_QUICK = 1_000_000
"""A picture of fewer pixels is decoded in less time than anyone can notice."""
_MOST_HELD = 300_000_000


@lru_cache(maxsize=1024)
def _digest(path: Path, modified: int) -> tuple[int, int]:
    return digest_of(path)


def checked(entry: Entry) -> Path | bytes:
    """Return an entry's source, unless it is no longer the file that was indexed."""
    source = entry.source
    if isinstance(source, bytes):
        return source
    try:
        status = source.stat()
        same = status.st_size == entry.file.size and (
            status.st_mtime_ns == entry.file.modified
            or _digest(source, status.st_mtime_ns) == entry.digest
        )
    except OSError as error:
        cause = f"{plain_cause(error)}. Connect its drive, or run `lookalike index` again"
        raise PictureError(entry.file.name, cause) from error
    if not same:
        raise PictureError(entry.file.name, "it has changed. Run `lookalike index` again")
    return source


def _decoded(entry: Entry, share: float) -> Image.Image:
    return Image.fromarray(read_picture(checked(entry), entry.page, lambda *_: share).pixels)


class Originals:
    """Keeps large pictures decoded, since a user draws many boxes on each."""

    def __init__(self) -> None:
        self._whole = Recent[Image.Image](300_000_000)
        self._marked = Recent[Example](100_000_000)
        self._decoding = threading.Lock()

    def hold(self, entry: Entry) -> Image.Image | Path | bytes:
        """Return a picture in the form that is quickest to draw a query from."""
        source, pixels = checked(entry), math.prod(entry.size)
        if not _QUICK < pixels <= _MOST_HELD:
            return source
        if image := self._whole.get(entry.content):
            return image
        with self._decoding:  # a search waits for the decoding that opening the picture began
            return self._whole.get(entry.content) or self._whole.put(
                entry.content, _decoded(entry, 1), 4 * pixels
            )

    def example(self, entry: Entry, example: Example, traits: Traits) -> Example:
        """Return an example in an entry's picture, as only the pixels that a search reads."""
        example = replace(example, image=checked(entry), page=entry.page)
        if math.prod(entry.size) <= _QUICK:
            return example
        key = repr((entry.content, example.box, example.mirrored, example.angle, traits))
        if kept := self._marked.get(key):
            return kept
        patch = Patch.read(example, traits)
        pixels, box = patch.picture.pixels, patch.picture.in_pixels(patch.box)
        return self._marked.put(key, replace(example, image=pixels, box=box, page=1), pixels.nbytes)

    def region(self, entry: Entry, box: Box | None, side: int) -> Image.Image:
        """Return a box's pixels, or all, reduced until the longer side is at most `side`."""
        box = Example(entry.source, box).box_within(*entry.size)
        share = min(side / max(box.width, box.height), 1)
        image = self._whole.get(entry.content) or _decoded(entry, share)
        within = box.scaled(image.width / entry.size[0], image.height / entry.size[1])
        left, top, right, bottom = within.corners
        return image.resize(
            (max(round(box.width * share), 1), max(round(box.height * share), 1)),
            Image.Resampling.BICUBIC,
            (left, top, min(right, image.width), min(bottom, image.height)),
            reducing_gap=1.5,
        )
