"""Find the picture files under a folder."""

import os
import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders, labelled
from lookalike.pictures.formats import OUTPUT_MARKER, SUFFIXES
from lookalike.pictures.ledger import Ledger, is_as_written, read_ledger

# What operating systems, file servers and photo programs leave behind, in lower case.
_LITTER_FILES = re.compile(r"\._.*|~\$.*|\.trashed-\d+-.*|\.pending-\d+-.*|icon\r")
_THUMBNAILS = re.compile(r"\.?@__thumb|@eadir|\.thumbnails|\.appledouble|.*\.lrdata")
# Bins, backups and the like: never indexed, but named if they hold a picture.
_SYSTEM_FOLDERS = re.compile(
    r"@recycle|@recently-snapshot|#recycle|[#~]snapshots?|\$recycle\.bin|recycler|lost\+found"
    r"|system volume information|__macosx|__pycache__|\._.*|\.trash.*|\.snapshots?|\.git"
    r"|\.apple(db|desktop)|\.spotlight-v100|\.fseventsd|\.temporaryitems|\.documentrevisions-v100"
    r"|\.dtrash|\.picasaoriginals|\.dropbox\.cache|\.st(folder|versions)|\.ipynb_checkpoints"
    r"|\.lookalike-staging.*"
)
_SIDECARS = frozenset({
    ".aae", ".cos", ".csv", ".db", ".dop", ".htm", ".html", ".ini", ".jgw", ".json", ".jsonl",
    ".lock", ".log", ".md", ".md5", ".on1", ".pgw", ".pp3", ".sha1", ".sha256", ".tfw", ".thm",
    ".toml", ".tsv", ".txt", ".xml", ".xmp", ".yaml", ".yml",
})  # fmt: skip
_ZARR_MARKERS = frozenset({"zarr.json", ".zarray", ".zgroup"})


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
    links: dict[str, Path] = field(default_factory=dict)
    """Where each link to a folder that was followed leads."""


def list_files(folder: Path) -> Listing:
    """Return the files under `folder` that may hold pictures, less our own unedited results.

    Links to folders are followed last, and only to a place that has not been listed and does not
    hold the link or `folder`. So a picture keeps its plainest name, and no walk goes in circles.
    """
    walk = _Walk(folder)
    while walk.waiting:
        walk.enter(walk.waiting.popleft())
    files, skipped, unreachable = walk.files, walk.skipped, walk.unreachable
    return Listing(sorted(files), dict(sorted(skipped.items())), sorted(unreachable), walk.links)


def joined(listings: Mapping[str, Listing | None], folders: Folders) -> Listing:
    """Return one listing of a collection's folders, given by label. One that is away has none.

    A link from one into another is left out, so that no picture is listed twice.
    """
    if whole := listings.get(""):
        return whole
    files, skipped, unreachable = list[File](), dict[str, str](), list[str]()
    for label, listing in listings.items():
        if listing is None:
            unreachable.append(label)
            continue
        others = [path for other, path in folders.paths.items() if other != label]
        repeats = {
            labelled(name, path.relative_to(real).as_posix() if real in path.parents else "")
            for name, real in listing.links.items()
            for path in others
            if real.is_relative_to(path) or real in path.parents
        }
        under = tuple(f"{name}/" for name in repeats)
        files += [
            File(f"{label}/{name}", size, modified)
            for name, size, modified in listing.files
            if not name.startswith(under)
        ]
        causes = listing.skipped | dict.fromkeys(repeats, "link to another of the index's folders")
        skipped |= {f"{label}/{name}": cause for name, cause in causes.items()}
        unreachable += [f"{label}/{name}" for name in listing.unreachable]
    return Listing(sorted(files), dict(sorted(skipped.items())), sorted(unreachable))


def no_pictures(folder: Path | Folders, skipped: Mapping[str, str]) -> LookalikeError:
    """Return the error for a place with nothing to index."""
    example = "".join(f" ({name}: {cause})" for name, cause in sorted(skipped.items())[:1])
    return LookalikeError(
        f"Found no readable pictures in {folder}{example}, so nothing was removed from the index."
        " If it is on a drive, check that it is mounted."
    )


def plain_cause(error: OSError) -> str:
    """Return what the system said, without its number or the path."""
    return (error.strerror or str(error)).lower()


class _Folder(NamedTuple):
    name: str
    path: Path
    holder: Path
    """The real folder that it was found in."""
    in_zarr: bool = False
    """Whether that is part of an index or another zarr store, where only pictures are of note."""


class _Walk:
    def __init__(self, folder: Path) -> None:
        self._folder, self._root = folder, Path(os.path.realpath(folder))
        self._seen: set[Path] = set()
        self._results: dict[str, Ledger] = {}
        """What the ledgers met so far say of each name."""
        self.waiting = deque([_Folder("", self._root, self._root)])
        self.files: list[File] = []
        self.skipped: dict[str, str] = {}
        self.unreachable: list[str] = []
        self.links: dict[str, Path] = {}

    def enter(self, folder: _Folder) -> None:
        name, prefix = folder.name, folder.name and f"{folder.name}/"
        try:
            real = folder.path.resolve()
            if real in self._seen or real in folder.holder.parents or real in self._root.parents:
                self.skipped[name] = "folder link to a place above it or already listed"
                return
            self._seen.add(real)
            if real != folder.path:
                self.links[name] = real
            with os.scandir(real) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except OSError as error:
            if not name:
                raise LookalikeError(
                    f"Cannot list the folder {self._folder}: {plain_cause(error)}. "
                    "Check the path, and that its drive is connected."
                ) from error
            if not (folder.in_zarr and isinstance(error, FileNotFoundError)):  # an update's doing
                self._lose(name, plain_cause(error))
            return
        names = {entry.name for entry in entries} if name else set()
        if OUTPUT_MARKER in names:
            with suppress(OSError):
                for result, crc in read_ledger(real):
                    self._results.setdefault(prefix + result, set()).add((prefix + result, crc))
        is_node = not names.isdisjoint(_ZARR_MARKERS)
        quiet = folder.in_zarr or is_node or name.lower().endswith(".zarr")
        for entry in entries:
            # The arrays and chunks of a store may be millions.
            if self._sort(entry, prefix + entry.name, quiet) and not (is_node and folder.in_zarr):
                add = self.waiting.append if entry.is_symlink() else self.waiting.appendleft
                add(_Folder(prefix + entry.name, Path(entry.path), real, quiet))

    def _sort(self, entry: os.DirEntry[str], name: str, quiet: bool) -> bool:
        """Note an entry, and return whether it is a folder to look into."""
        lower = entry.name.lower()
        hidden = lower.startswith(".")
        try:
            if entry.is_dir():
                if _SYSTEM_FOLDERS.fullmatch(lower):
                    if _holds_a_picture(entry.path):
                        self.skipped[name] = "a bin, backup or system folder"
                elif not _THUMBNAILS.fullmatch(lower):
                    if not hidden:
                        return True
                    self.skipped[name] = "hidden folder"
            elif _names_a_picture(lower) and entry.is_file():
                ledger = self._results.get(name)
                if not (ledger and is_as_written(Path(entry.path), name, ledger)):
                    status = entry.stat()
                    self.files.append(File(name, status.st_size, status.st_mtime_ns))
            elif not (
                quiet or hidden or _suffix(lower) in _SIDECARS or _LITTER_FILES.fullmatch(lower)
            ):
                if entry.is_file():
                    self.skipped[name] = "not named as a picture format that lookalike reads"
                else:
                    entry.stat()  # raises for a link that leads nowhere
                    self.skipped[name] = "not a regular file"
        except OSError as error:
            broken = entry.is_symlink() and not isinstance(error, PermissionError)
            self._lose(name, "broken link" if broken else plain_cause(error))
        return False

    def _lose(self, name: str, cause: str) -> None:
        self.skipped[name] = cause
        self.unreachable.append(name)


def _suffix(name: str) -> str:
    return name[name.rfind(".") :]


def _names_a_picture(lower: str) -> bool:
    return _suffix(lower) in SUFFIXES and not _LITTER_FILES.fullmatch(lower)


def _holds_a_picture(folder: str) -> bool:
    return any(_names_a_picture(name.lower()) for *_, names in os.walk(folder) for name in names)
