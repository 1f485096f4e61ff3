"""Find the picture files under a folder."""

import os
import re
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.pictures.formats import OUTPUT_MARKER, SUFFIXES

# What operating systems, file servers and photo programs leave behind, in lower case.
_LITTER = re.compile(
    r"\._.*|~\$.*|\.trash.*|\.pending-.*|\.?@__thumb|@eadir|@recycle|@recently-snapshot|#recycle"
    r"|[#.~]snapshots?|\$recycle\.bin|recycler|system volume information|lost\+found|__macosx"
    r"|\.apple(db|desktop|double)|\.spotlight-v100|\.fseventsd|\.temporaryitems|icon\r"
    r"|\.documentrevisions-v100|\.thumbnails|\.dtrash|\.picasaoriginals|\.dropbox\.cache|\.git"
    r"|\.st(folder|versions)|\.ipynb_checkpoints|__pycache__|.*\.lrdata|.*\.zarr"
)
_SIDECARS = frozenset({
    ".aae", ".cos", ".csv", ".db", ".dop", ".htm", ".html", ".ini", ".jgw", ".json", ".jsonl",
    ".lock", ".log", ".md", ".md5", ".on1", ".pgw", ".pp3", ".sha1", ".sha256", ".tfw", ".thm",
    ".toml", ".tsv", ".txt", ".xml", ".xmp", ".yaml", ".yml",
})  # fmt: skip
_MARKERS = frozenset({OUTPUT_MARKER, "zarr.json"})


class File(NamedTuple):
    """A file that may hold pictures."""

    name: str
    """Relative to the folder, with forward slashes."""
    size: int
    modified: int
    """Nanoseconds since the epoch."""


@dataclass(frozen=True)
class Listing:
    """What a folder holds."""

    files: list[File]
    """Sorted by name."""
    skipped: dict[str, str]
    """The cause, by name, for each entry that was left out and is worth telling the user about."""
    unreachable: list[str]
    """Entries that could not be looked into, whose pictures may well still exist."""


def list_files(folder: Path) -> Listing:
    """Return the files under `folder` that may hold pictures, without opening any.

    Links to folders are followed last, and only to a place that has not been listed and does not
    hold the link or `folder`. So a picture keeps its plainest name, and no walk goes in circles.
    """
    found = Listing([], {}, [])
    root = Path(os.path.realpath(folder))
    seen: set[Path] = set()
    waiting = deque([("", root, root)])  # a name, its path, and the real folder that holds it
    while waiting:
        name, path, holder = waiting.popleft()
        try:
            real = path.resolve()
            if real in seen or real in holder.parents or real in root.parents:
                found.skipped[name] = "folder link to a place above it or already listed"
                continue
            seen.add(real)
            with os.scandir(real) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            if not name:
                raise LookalikeError(
                    f"Cannot list the folder {folder}: {plain_cause(error)}. "
                    "Check the path, and that its drive is connected."
                ) from error
            _note_unreachable(found, name, plain_cause(error))
            continue
        if name and any(entry.name in _MARKERS for entry in entries):
            continue
        prefix = name and f"{name}/"
        for entry in entries:
            if _sort_entry(entry, prefix + entry.name, found):
                add = waiting.append if entry.is_symlink() else waiting.appendleft
                add((prefix + entry.name, Path(entry.path), real))
    return Listing(
        sorted(found.files), dict(sorted(found.skipped.items())), sorted(found.unreachable)
    )


def plain_cause(error: OSError) -> str:
    """Return what the system said, without its number or the path."""
    return (error.strerror or str(error)).lower()


def _sort_entry(entry: os.DirEntry[str], name: str, found: Listing) -> bool:
    """Note an entry in `found`, and return whether it is a folder to look into."""
    lower = entry.name.lower()
    if _LITTER.fullmatch(lower):
        return False
    suffix, hidden = lower[lower.rfind(".") :], lower.startswith(".")
    try:
        if entry.is_dir():
            if not hidden:
                return True
            found.skipped[name] = "hidden folder"
        elif suffix in SUFFIXES and entry.is_file():
            status = entry.stat()
            found.files.append(File(name, status.st_size, status.st_mtime_ns))
        elif not hidden and suffix not in _SIDECARS:
            if entry.is_file():
                found.skipped[name] = "not named as a picture format that lookalike reads"
            else:
                entry.stat()  # raises for a link that leads nowhere
                found.skipped[name] = "not a regular file"
    except OSError as error:
        broken = entry.is_symlink() and not isinstance(error, PermissionError)
        _note_unreachable(found, name, "broken link" if broken else plain_cause(error))
    return False


def _note_unreachable(found: Listing, name: str, cause: str) -> None:
    found.skipped[name] = cause
    found.unreachable.append(name)
