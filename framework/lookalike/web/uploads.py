"""Pictures from outside the collection. They are held in memory, and never written anywhere."""

import re

from lookalike.core.errors import LookalikeError, PictureError
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import File
from lookalike.pictures.reader import open_pages
from lookalike.web.collection import Entry, UnknownError, short_hash
from lookalike.web.recent import Recent

MOST_BYTES = 200_000_000
_MOST_PIXELS = 300_000_000
_ID = re.compile(r"(u[0-9a-f]{20})-([0-9]{1,9})")


def is_upload(id: str) -> bool:
    """Return whether an id has the form that uploads' have."""
    return bool(_ID.fullmatch(id))


def neighbours(entry: Entry) -> list[str | None]:
    """Return the ids of the pages before and after an upload's."""
    stem, pages = entry.id.partition("-")[0], (entry.page - 1, entry.page + 1)
    return [f"{stem}-{page}" if 1 <= page <= entry.pages else None for page in pages]


class Uploads:
    """The files that were given last."""

    def __init__(self) -> None:
        self._files = Recent[tuple[str, bytes, tuple[int, int]]](2 * MOST_BYTES)

    def add(self, name: str, data: bytes) -> Entry:
        """Keep a file, and return its first page."""
        digest = digest_of(data)
        stem = "u" + short_hash(f"{digest} {name}")
        entry = _page(stem, 1, name, data, digest)
        self._files.put(stem, (name, data, digest), len(data))
        return entry

    def entry(self, id: str) -> Entry:
        """Return the page that has an id."""
        stem, _, page = id.partition("-")
        if not (file := self._files.get(stem)):
            raise UnknownError(
                "A picture from outside the collection is kept only for a while, and this one has"
                " gone. Open, drop or paste it again."
            )
        return _page(stem, int(page), *file)


def _page(stem: str, page: int, name: str, data: bytes, digest: tuple[int, int]) -> Entry:
    try:
        with open_pages(data) as document:
            pages, (width, height) = document.count, document.size(page)
    except PictureError as error:
        raise PictureError(name, error.cause) from error
    if width * height > _MOST_PIXELS:
        raise LookalikeError(
            f"{name} is {width}×{height}, and a picture from outside the collection may have"
            f" {_MOST_PIXELS // 10**6} megapixels. Crop it, or add it to the collection."
        )
    file = File(name, len(data), 0)
    return Entry(f"{stem}-{page}", file, page, pages, (width, height), digest, data)
