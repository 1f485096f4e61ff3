"""Know a single file for our own unedited output, with nothing added to it or beside it.

A receipt is the file's SHA-256. It is kept in the user's cache, which serves on any drive, and in
an extended attribute, which serves where the cache does not last, as in a container.
"""

import hashlib
import os
import sys
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from lookalike.core.locations import cache_folder
from lookalike.pictures.formats import OUTPUT_MARKER
from lookalike.pictures.ledger import parse_ledger
from lookalike.pictures.seal import seal_holds

_ATTRIBUTE = "user.lookalike.sha256"
_ZIP_END = b"PK\5\6"
"""Starts the last 22 bytes of a zip that has no comment."""


def issue(file: BinaryIO) -> None:
    """Record that we wrote this open file."""
    digest = _digest(file)
    with suppress(OSError):
        _receipt(digest).parent.mkdir(parents=True, exist_ok=True)
        _receipt(digest).touch()
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(file.fileno(), _ATTRIBUTE, digest.encode())


def is_ours(path: Path) -> bool:
    """Whether a file is as we wrote it. A picture or a zipped folder carries its own proof."""
    with path.open("rb") as file:
        if seal_holds(file):
            return True
        digest = _digest(file)
    if sys.platform == "linux":
        with suppress(OSError):
            if os.getxattr(path, _ATTRIBUTE) == digest.encode():
                return True
    return os.path.exists(_receipt(digest)) or _matches_its_ledger(path)  # noqa: PTH110 (never raises)


def zip_members(path: Path) -> dict[str, int]:
    """Return the CRC-32 of each member of a zip to which nothing is appended, or else nothing."""
    with suppress(zipfile.BadZipFile), path.open("rb") as file, zipfile.ZipFile(file) as archive:
        file.seek(-22, os.SEEK_END)
        if file.read(4) == _ZIP_END:
            return {member.filename: member.CRC for member in archive.infolist()}
    return {}


def _matches_its_ledger(path: Path) -> bool:
    members = zip_members(path)
    if members.pop(OUTPUT_MARKER, None) is None:
        return False
    with suppress(zipfile.BadZipFile, RuntimeError), zipfile.ZipFile(path) as archive:
        return parse_ledger(archive.read(OUTPUT_MARKER)) == set(members.items())
    return False


def _digest(file: BinaryIO) -> str:
    file.seek(0)
    return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


def _receipt(digest: str) -> Path:
    return cache_folder() / "receipts" / digest[:2] / digest[2:]
