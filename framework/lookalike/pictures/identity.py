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
from lookalike.core.folders import Folders, labelled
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


def digest_in(content: str) -> Digest:
    """Return the digest that a `content_id` holds."""
    return struct.unpack("<qq", bytes.fromhex(content[:32]))


def _version(file: BinaryIO) -> tuple[object, ...]:
    now = os.fstat(file.fileno())
    return file.name, now.st_dev, now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns


@cached(LRUCache(1024), key=_version, lock=threading.Lock())
def content_of(file: BinaryIO) -> str:
    """Return an open file's `content_id`. A long document is hashed once for all its pages."""
    file.seek(0)
    return content_id(_hashed(file), os.fstat(file.fileno()).st_size)


class Locator:
    """Finds files by content in some folders, which it lists once, and only if a file has moved."""

    def __init__(self, folders: Folders) -> None:
        self._folders, self._lock = folders, threading.Lock()
        self._unread: dict[str, list[str]] | None = None
        """Names by size. Scans are often all of one size, so each is hashed only once."""
        self._read: dict[str, list[Path]] = defaultdict(list)

    def find(self, path: Path, content: str) -> Path:
        """Return where a file with this content is now. If none is, return the path given."""
        if not content or holds(path, content):
            return path
        with self._lock:
            unread = self._unread_of_size(content.rpartition("-")[2])
            found = next((other for other in self._read[content] if holds(other, content)), None)
            while unread and not found:
                other = self._folders / unread.pop()
                with suppress(OSError), other.open("rb") as file:
                    self._read[its := content_of(file)].append(other)
                    found = other if its == content else None
        return found or path

    def _unread_of_size(self, size: str) -> list[str]:
        if self._unread is None:
            self._unread = defaultdict(list)
            for label, folder in reversed(self._folders.paths.items()):
                with suppress(LookalikeError):  # the drive is away
                    for file in reversed(list_files(folder).files):
                        self._unread[str(file.size)].append(labelled(label, file.name))
        return self._unread[size]


def may_hold(path: Path, content: str) -> bool:
    """Whether there is a file here of this content's size, which may be read."""
    with suppress(OSError):
        if path.is_file() and os.access(path, os.R_OK):
            return content.endswith(f"-{path.stat().st_size}")
    return False


def holds(path: Path, content: str) -> bool:
    """Whether there is a file here with this content."""
    with suppress(OSError):
        if may_hold(path, content):
            with path.open("rb") as file:
                return content_of(file) == content
    return False
