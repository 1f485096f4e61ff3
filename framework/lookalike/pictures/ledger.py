"""The list, kept in each folder of results, of the files that we wrote there."""

import json
import zlib
from pathlib import Path

from lookalike.pictures.formats import OUTPUT_MARKER

Ledger = set[tuple[str, int]]
"""Relative names with forward slashes, and CRC-32s. During a rerun, a name may have two."""


def parse_ledger(content: bytes) -> Ledger:
    """Return a ledger's entries. A damaged one has none, and so vouches for no file."""
    try:
        return {(str(name), int(crc)) for name, crc in json.loads(content)}
    except (ValueError, TypeError):
        return set()


def read_ledger(folder: Path) -> Ledger:
    """Return the entries of a folder's ledger, if it has one."""
    marker = folder / OUTPUT_MARKER
    return parse_ledger(marker.read_bytes()) if marker.is_file() else set()


def encode_ledger(ledger: Ledger) -> bytes:
    """Return what `parse_ledger` reads."""
    return json.dumps(sorted(ledger)).encode()


def is_as_written(path: Path, name: str, ledger: Ledger) -> bool:
    """Whether a file is the one that the ledger lists under this name, byte for byte."""
    if path.is_symlink() or not path.is_file():
        return False
    crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            crc = zlib.crc32(block, crc)
    return (name, crc) in ledger
