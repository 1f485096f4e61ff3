"""Know a file by its bytes, so that a rename loses nothing and a namesake is never shown."""

import hashlib
import os
import struct
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from cachetools import LRUCache, cached

from lookalike.core.errors import LookalikeError
from lookalike.pictures.listing import list_files

Digest = tuple[int, int]
"""The first 128 bits of a file's SHA-256."""


def digest_of(source: Path | bytes) -> Digest:
    """Return the digest of a file, or of its bytes."""
    if isinstance(source, bytes):
        return struct.unpack_from("<qq", hashlib.sha256(source).digest())
    with source.open("rb") as file:
        return _hashed(file)


def _hashed(file: BinaryIO) -> Digest:
    return struct.unpack_from("<qq", hashlib.file_digest(file, "sha256").digest())  # type: ignore[call-overload]


def content_id(digest: Digest, size: int) -> str:
    """Return `Hit.content` for a file of so many bytes."""
    return f"{struct.pack('<qq', *digest).hex()}-{size}"


def _version(file: BinaryIO) -> tuple[object, ...]:
    now = os.fstat(file.fileno())
    return file.name, now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns


@cached(LRUCache(1024), key=_version, lock=threading.Lock())
def content_of(file: BinaryIO) -> str:
    """Return an open file's `content_id`. A long document is hashed once for all its pages."""
    file.seek(0)
    return content_id(_hashed(file), os.fstat(file.fileno()).st_size)


class Locator:
    """Finds files by content under a folder, which it lists once, and only if a file has moved."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._by_size: dict[str, list[str]] | None = None

    def find(self, path: Path, content: str) -> Path:
        """Return where a file with this content is now. If none is, return the path given."""
        if not content or _holds(path, content):
            return path
        paths = (self._folder / name for name in self._named(content.rpartition("-")[2]))
        return next((other for other in paths if _holds(other, content)), path)

    def _named(self, size: str) -> list[str]:
        with self._lock:
            if self._by_size is None:
                self._by_size = defaultdict(list)
                with suppress(LookalikeError):  # the drive is away
                    for file in list_files(self._folder).files:
                        self._by_size[str(file.size)].append(file.name)
            return self._by_size.get(size, [])


def _holds(path: Path, content: str) -> bool:
    with suppress(OSError):
        if path.is_file() and content.endswith(f"-{path.stat().st_size}"):
            with path.open("rb") as file:
                return content_of(file) == content
    return False
