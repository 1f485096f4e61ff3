"""The original files, wherever they have moved to, and their pixels."""

import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache
from PIL import Image

from lookalike.core.boxes import Box
from lookalike.core.errors import PictureError
from lookalike.core.folders import Folders
from lookalike.core.queries import Example
from lookalike.pictures.geometry import stretch_of
from lookalike.pictures.identity import Locator
from lookalike.pictures.reader import Picture, open_pages, read_picture
from lookalike.store.files import Version
from lookalike.web.collection import Entry

_MOST_HELD = 300_000_000
_HELD_PIXELS = 75_000_000


class OriginalReader:
    """Gives only the bytes that were indexed, and keeps the newest pictures decoded for zooming."""

    def __init__(self) -> None:
        self._locator, self._locator_expires = Locator(Folders(Path())), -math.inf
        self._lock = threading.Lock()
        # The newest stays, however large it is.
        self._held = LRUCache[str, Picture](
            _HELD_PIXELS, lambda picture: min(math.prod(picture.size), _HELD_PIXELS)
        )
        self._decoding = threading.Lock()

    def locate(self, entry: Entry) -> Path:
        """Return where an indexed picture's file is now or, if it is nowhere, where it was."""
        folders, name = entry.folders, entry.file.name
        with suppress(OSError):
            if Version.of(folders, name) == entry.file:
                return folders / name
        # A locator's listing goes stale, so it serves for only ten times as long as it took.
        started = time.monotonic()
        if started > self._locator_expires:
            self._locator = Locator(folders)
        path = self._locator.find(folders / name, entry.content)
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
                picture = self._decode(entry, 1, None)
                with self._lock:
                    self._held[entry.key] = picture

    def region(self, entry: Entry, box: Box | None, side: int) -> Image.Image:
        """Return a box's pixels, or all, made square and reduced to at most `side` long."""
        box = Example(entry.file.name, box).box_within(*entry.size)
        if whole := self._decoded(entry):
            picture = whole.cropped(box)
        else:
            picture = self._decode(entry, side / max(box.width, box.height), box)
        image, shown = Image.fromarray(picture.pixels), box.scaled(*stretch_of(picture.aspect))
        share = min(side / max(shown.width, shown.height), 1)
        return image.resize(
            (max(round(shown.width * share), 1), max(round(shown.height * share), 1)),
            Image.Resampling.BICUBIC,
            picture.in_pixels(box).clipped(*image.size).corners,
            reducing_gap=1.5,
        )

    def _decoded(self, entry: Entry) -> Picture | None:
        with self._lock:
            return self._held.get(entry.key)

    def _decode(self, entry: Entry, share: float, box: Box | None) -> Picture:
        source, content = self.source(entry), entry.content
        try:
            return read_picture(source, entry.page, lambda *_: share, region=box, content=content)
        except PictureError as error:
            raise PictureError(entry.file.name, error.cause) from error
