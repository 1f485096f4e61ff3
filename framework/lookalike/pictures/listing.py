"""Find the picture files under a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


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
    """Return the files under `folder` that may hold pictures, without opening any."""
    paths = sorted(path for path in folder.rglob("*") if path.suffix in {".jpg", ".png"})
    files = [
        File(path.relative_to(folder).as_posix(), path.stat().st_size, path.stat().st_mtime_ns)
        for path in paths
    ]
    return Listing(files, {}, [])
