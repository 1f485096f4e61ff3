"""Small copies of the pictures, kept in a folder of the user's own, up to a limit."""

import os
import threading
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from lookalike.core.locations import cache_folder
from lookalike.formats.originals import encoded
from lookalike.web.collection import Entry, short_hash
from lookalike.web.originals import OriginalReader

SIDES = {"preview": 768, "thumbnail": 320}
"""The most pixels along the longer side, largest first."""
LIMIT = 2_000_000_000
_PRUNED = 0.9  # of the limit, so that pruning is rare
_FILLED = 0.8  # of the limit, so that filling never leads to pruning


class PreviewCache:
    """One index's previews. Where none can be kept, each is made when it is asked for.

    limit : bytes, for all indexes together
    """

    def __init__(self, index: Path, originals: OriginalReader, limit: int = LIMIT) -> None:
        self._folder = cache_folder() / "previews" / short_hash(str(index))
        self._originals, self._limit = originals, limit
        self._used, self._writable = 0, True
        self._lock = threading.Lock()

    def kept(self, entry: Entry, kind: str) -> bytes | None:
        """Return a JPEG of a kind in `SIDES`, if that needs no decoding."""
        try:
            return self._path(entry, kind).read_bytes() or None
        except OSError:
            return None

    def make(self, entry: Entry, kind: str) -> bytes:
        """Return a JPEG of one kind. Decoding is the cost, so all kinds are made and kept."""
        image, made = self._originals.region(entry, None, max(SIDES.values())), {}
        for name, side in SIDES.items():
            image.thumbnail((side, side))
            made[name] = encoded(image, "JPEG", quality=82)
            if not isinstance(entry.origin, bytes) and self._limit:
                self._keep(self._path(entry, name), made[name])
        return made[kind]

    def missing(self, entries: Collection[Entry]) -> Iterator[Entry]:
        """Delete all other pictures' previews, and yield those to make while there is room."""
        distinct = {entry.key: entry for entry in entries}
        with suppress(OSError):
            for path in self._folder.glob("*.jpg"):
                if path.name.partition(".")[0] not in distinct:
                    path.unlink(missing_ok=True)
        self._prune()
        for entry in distinct.values():
            if not self._writable or self._used >= _FILLED * self._limit:
                return
            made = all(self._path(entry, kind).exists() for kind in SIDES)
            # Looking for a file that has gone is worth it only when someone asks.
            if not made and os.access(entry.folders / entry.file.name, os.R_OK):
                yield entry

    def _path(self, entry: Entry, kind: str) -> Path:
        return self._folder / f"{entry.key}.{kind}.jpg"

    def _keep(self, path: Path, data: bytes) -> None:
        draft = path.with_name(f"{os.urandom(8).hex()}.draft")
        try:
            self._folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._folder.mkdir(0o700, exist_ok=True)
            draft.write_bytes(data)
            draft.replace(path)
        except OSError:
            self._writable = False
            with suppress(OSError):
                draft.unlink()
            return
        self._writable = True
        self._used += len(data)
        if self._used > self._limit:
            self._prune()

    def _prune(self) -> None:
        """Count what is kept and, if that is too much, delete the oldest."""
        with self._lock:
            files = []
            for path in self._folder.parent.glob("*/*"):
                with suppress(OSError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, status.st_size, str(path)))
            used = sum(size for _, size, _ in files)
            if used > self._limit:
                for _, size, name in sorted(files):
                    if used > _PRUNED * self._limit:
                        with suppress(OSError):
                            Path(name).unlink()
                        used -= size
            self._used = used
