"""Pictures from outside the collection. They are held in memory, unless a label keeps one."""

import re
import threading

from cachetools import LRUCache

from lookalike.core.errors import LookalikeError, PictureError
from lookalike.pictures.identity import content_id, digest_of
from lookalike.pictures.reader import open_pages
from lookalike.store.files import Version
from lookalike.web.collection import Entry, UnknownPictureError, short_hash

MOST_BYTES = 200_000_000
_MOST_PIXELS = 300_000_000
_ID = re.compile(r"u[0-9a-f]{20}-[0-9]{1,9}")


def is_upload(id: str) -> bool:
    """Return whether an id has the form that uploads' have."""
    return bool(_ID.fullmatch(id))


def id_of(content: str, name: str, page: int) -> str:
    """Return the id of an uploaded file's page."""
    return f"u{short_hash(f'{content} {name}')}-{page}"


def neighbours(entry: Entry) -> list[str | None]:
    """Return the ids of the pages before and after an upload's."""
    stem, pages = entry.id.partition("-")[0], (entry.page - 1, entry.page + 1)
    return [f"{stem}-{page}" if 1 <= page <= entry.pages else None for page in pages]


class UploadStore:
    """The files that were given last."""

    def __init__(self) -> None:
        self._files = LRUCache[str, tuple[str, str, bytes]](2 * MOST_BYTES, lambda f: len(f[2]))
        self._lock = threading.Lock()

    def add(self, name: str, data: bytes) -> Entry:
        """Keep a file, and return its first page."""
        content = content_id(digest_of(data), len(data))
        stem = id_of(content, name, 1).partition("-")[0]
        entry = _page(stem, 1, name, content, data)
        with self._lock:
            self._files[stem] = name, content, data
        return entry

    def entry(self, id: str, page: int | None = None) -> Entry:
        """Return the page that has an id, or another page of its file."""
        stem, _, own_page = id.partition("-")
        with self._lock:
            file = self._files.get(stem)
        if not file:
            raise UnknownPictureError(
                "A picture from outside the collection is kept only for a while, and this one has"
                " gone. Open, drop or paste it again."
            )
        return _page(stem, int(own_page) if page is None else page, *file)


def _page(stem: str, page: int, name: str, content: str, data: bytes) -> Entry:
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
    id, file = f"{stem}-{page}", Version(name, len(data), 0, 0)
    return Entry(id, file, content, page, pages, (width, height), data)
