"""Where an update's segments are written, by threads or by workers, until the writer takes them."""

import secrets
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lookalike.store.codec import Codec
from lookalike.store.manifest import DESK
from lookalike.store.segment import Content, Encoded, Segment, write_segment

_KNOWN = "known.npy"


@contextmanager
def staging_folder(root: Path) -> Iterator[Path]:
    """Give one update a folder of its own. What a killed update left is swept by the next.

    Only the lock's holder moves anything from there into the index. So a task that runs twice, or
    outlives its update, can leave nothing worse than litter.
    """
    folder = root / DESK / f"partial-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _keys(contents: Collection[Content]) -> NDArray[np.bytes_]:
    rows = [(*digest, page, min_size) for digest, page, min_size in contents]
    return np.array(rows, "<i8").reshape(-1).view("S32")


class Known:
    """The contents that need not be computed: the index's, and those in `added`."""

    def __init__(self, keys: NDArray[np.bytes_]) -> None:
        self._keys = keys
        self.added: set[Content] = set()

    def __contains__(self, content: Content) -> bool:
        key = _keys([content])[0]
        at = np.searchsorted(self._keys, key)
        return content in self.added or bool(at < len(self._keys) and self._keys[at] == key)


@dataclass(frozen=True)
class Staging:
    """All that a task needs in order to write a segment. It is small enough to travel."""

    folder: Path
    codec: Codec
    most_bytes: int
    most_seconds: float
    """A segment is written when it holds this much work, which is what a crash may lose."""

    def announce(self, contents: Collection[Content]) -> None:
        """Tell tasks what the index has. They map the file, so its size costs them nothing."""
        np.save(self.folder / _KNOWN, np.sort(_keys(contents)))

    def known(self) -> Known:
        """Return what was announced."""
        return Known(np.asarray(np.load(self.folder / _KNOWN, mmap_mode="r")))

    def write(self, pictures: Sequence[Encoded]) -> str:
        """Write and sync a segment, and return its name."""
        return write_segment(self.folder, self.codec, pictures)

    def copy(self, sources: Sequence[tuple[Path, Sequence[int]]]) -> str:
        """Write one segment of these pictures of others."""
        pictures: list[Encoded] = []
        for path, wanted in sources:
            pictures += map(Segment(path, self.codec, stay_mapped=False).encoded, wanted)
        return self.write(pictures)
