"""The original files, wherever they have moved to, and their pixels."""

import math
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cachetools import LRUCache, cached
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.queries import Example
from lookalike.core.traits import Traits
from lookalike.interfaces.view import Patch
from lookalike.pictures.identity import Locator
from lookalike.pictures.reader import open_pages, read_picture
from lookalike.store.catalogue import Version
from lookalike.web.collection import Entry

_QUICK = 1_000_000
"""A picture of fewer pixels is decoded in less time than anyone can notice."""
_MOST_HELD = 300_000_000
_HELD_PIXELS = 75_000_000
_MARK_BYTES = 100_000_000


class OriginalReader:
    """Gives only the bytes that were indexed, and keeps the newest pictures decoded for zooming."""

    def __init__(self) -> None:
        self._locator, self._locator_expires = Locator(Path()), -math.inf
        self._lock = threading.Lock()
        # The newest stays, however large it is.
        self._held = LRUCache[str, Image.Image](
            _HELD_PIXELS, lambda image: min(image.width * image.height, _HELD_PIXELS)
        )
        self._decoding = threading.Lock()

    def locate(self, entry: Entry) -> Path:
        """Return where an indexed picture's file is now or, if it is nowhere, where it was."""
        folder, name = entry.folder, entry.file.name
        with suppress(OSError):
            if Version.of(folder, name) == entry.file:
                return folder / name
        # A locator's listing goes stale, so it serves for only ten times as long as it took.
        started = time.monotonic()
        if started > self._locator_expires:
            self._locator = Locator(folder)
        path = self._locator.find(folder / name, entry.content)
        took = time.monotonic() - started
        self._locator_expires = max(self._locator_expires, started + 10 * took)
        return path

    def source(self, entry: Entry) -> Path | bytes:
        """Return what to read a picture from, or say why it cannot be read."""
        if isinstance(entry.origin, bytes):
            return entry.origin
        path = self.locate(entry)
        try:
            with open_pages(path, entry.content):
                return path
        except PictureError as error:
            advice = "Run" if path.exists() else "Connect its drive, or run"
            cause = f"{error.cause}. {advice} `lookalike index` again"
            raise PictureError(entry.file.name, cause) from error

    def hold(self, entry: Entry) -> None:
        """Decode a picture and keep it, unless it is too large for that."""
        self.source(entry)
        with self._decoding:  # one at a time, as each may take a gigabyte
            if math.prod(entry.size) <= _MOST_HELD and not self._decoded(entry):
                image = self._decode(entry, 1)
                with self._lock:
                    self._held[entry.key] = image

    def region(self, entry: Entry, box: Box | None, side: int) -> Image.Image:
        """Return a box's pixels, or all, reduced until the longer side is at most `side`."""
        box = Example(entry.file.name, box).box_within(*entry.size)
        share = min(side / max(box.width, box.height), 1)
        image = self._decoded(entry) or self._decode(entry, share)
        within = box.scaled(image.width / entry.size[0], image.height / entry.size[1])
        left, top, right, bottom = within.corners
        return image.resize(
            (max(round(box.width * share), 1), max(round(box.height * share), 1)),
            Image.Resampling.BICUBIC,
            (left, top, min(right, image.width), min(bottom, image.height)),
            reducing_gap=1.5,
        )

    def example(self, entry: Entry, example: Example, traits: Traits) -> Example:
        """Return an example in an entry's picture, as only the pixels that a search reads."""
        example = replace(example, image=self.source(entry))
        return example if math.prod(entry.size) <= _QUICK else _cut_out(example, traits)

    def _decoded(self, entry: Entry) -> Image.Image | None:
        with self._lock:
            return self._held.get(entry.key)

    def _decode(self, entry: Entry, share: float) -> Image.Image:
        source = self.source(entry)
        try:
            picture = read_picture(source, entry.page, lambda *_: share, content=entry.content)
        except PictureError as error:
            raise PictureError(entry.file.name, error.cause) from error
        return Image.fromarray(picture.pixels)


@cached(
    LRUCache(_MARK_BYTES, lambda example: example.image.nbytes),
    key=lambda e, traits: repr((e.content, e.page, e.box, e.mirrored, e.angle, traits)),
    lock=threading.Lock(),
)
def _cut_out(example: Example, traits: Traits) -> Example:
    patch = Patch.read(example, traits)
    box = patch.picture.in_pixels(patch.box)
    return replace(example, image=patch.picture.pixels, box=box, page=1, content="")
