"""Where an update's segments are written, by threads or by workers, until the writer takes them."""

import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays
from lookalike.store.manifest import WORKSPACE
from lookalike.store.mapped import Content, Header, Mapped

_KNOWN = "known.npy"

Bundles = dict[str, str]
"""The names of one segment's bundles, by component."""


class Encoded(NamedTuple):
    """One picture, as it goes into a segment."""

    header: Header
    described: Mapping[str, Arrays | None]
    """By component."""

    @property
    def bytes(self) -> int:
        """How many it will take."""
        return sum(a.nbytes for arrays in self.described.values() for a in (arrays or {}).values())


@contextmanager
def staging_folder(root: Path) -> Iterator[Path]:
    """Give one update a folder of its own. What a killed update left is swept by the next.

    Only the lock's holder moves anything from there into the index. So a task that runs twice, or
    outlives its update, can leave nothing worse than litter.
    """
    folder = root / WORKSPACE / f"partial-{secrets.token_hex(8)}"
    folder.mkdir()
    try:
        yield folder
    finally:
        with suppress(OSError):  # first, so that no straggler writes in it as it is deleted
            folder = folder.rename(folder.with_name(f"partial-{secrets.token_hex(8)}"))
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
    kinds: Mapping[str, type[Mapped]]
    """By component."""
    most_bytes: int
    most_seconds: float
    """A segment is written when it holds this much work, which is what a crash may lose."""

    def announce(self, contents: Collection[Content]) -> None:
        """Tell tasks what the index has. They map the file, so its size costs them nothing."""
        np.save(self.folder / _KNOWN, np.sort(_keys(contents)))

    def known(self) -> Known:
        """Return what was announced."""
        return Known(np.asarray(np.load(self.folder / _KNOWN, mmap_mode="r")))

    def write(self, pictures: Sequence[Encoded]) -> Bundles:
        """Write and sync a bundle for each component that describes any of the pictures."""
        headers, written = [picture.header for picture in pictures], {}
        for name, kind in self.kinds.items():
            described = [picture.described.get(name) for picture in pictures]
            if any(each is not None for each in described):
                written[name] = kind.write(self.folder, headers, described)
        return written

    def copy(self, sources: Sequence[tuple[Mapping[str, Path], Sequence[int]]]) -> Bundles:
        """Write one segment of these pictures of others, each given by its bundles."""
        pictures: list[Encoded] = []
        for paths, wanted in sources:
            opened = {n: self.kinds[n](path, stay_mapped=False) for n, path in paths.items()}
            headers = next(iter(opened.values())).headers
            described = zip(*(bundle.described(wanted) for bundle in opened.values()), strict=True)
            pictures += [
                Encoded(headers[picture], dict(zip(opened, own, strict=True)))
                for picture, own in zip(wanted, described, strict=True)
            ]
        return self.write(pictures)
