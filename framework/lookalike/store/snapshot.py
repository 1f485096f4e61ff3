"""An index as it was at one moment, for reading."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, cast

from lookalike.core.arrays import Arrays
from lookalike.core.errors import LookalikeError
from lookalike.store import bundles
from lookalike.store.codec import Codec
from lookalike.store.files import FileList
from lookalike.store.manifest import read_manifest
from lookalike.store.mapped import Mapped
from lookalike.store.postings import InvertedFile
from lookalike.store.rows import RowBundle
from lookalike.store.segment import Segment

_FILES_COMPARED = 32


class Snapshot:
    """One manifest and the bundles that it names. Each is read when it is first needed.

    earlier : a snapshot whose open bundles may be used again
    """

    def __init__(self, root: Path, earlier: "Snapshot | None" = None) -> None:
        self.root = root
        self.manifest = read_manifest(root)
        live = self.manifest.bundles
        self._opened: dict[str, Any] = {
            name: each
            for name, each in list(earlier._opened.items() if earlier else ())
            if name in live
        }

    @cached_property
    def version(self) -> int:
        """A checksum of which bundles it has."""
        return bundles.checksum({"bundles": sorted(self.manifest.bundles)})

    @property
    def pages(self) -> int:
        """How many pictures can be found, counting each page and each duplicate."""
        return sum(entry.pages for entry in self.manifest.segments)

    @cached_property
    def folder(self) -> Path:
        """Where the pictures are: beside the index, if they were moved or copied with it."""
        recorded, nearby = Path(self.manifest.folder), self.manifest.nearby
        beside = (self.root / nearby).resolve() if nearby else recorded
        if beside == recorded or not beside.is_dir():
            return recorded
        return beside if not recorded.is_dir() or self._has_files(beside) else recorded

    def _has_files(self, folder: Path) -> bool:
        """Whether a folder has some of the indexed files, by name and size."""
        files = [file for file, _ in islice(self.files(0), _FILES_COMPARED)] if self.pages else []
        found = 0
        for file in files:
            with suppress(OSError):
                found += os.stat(folder / file.name).st_size == file.size  # noqa: PTH116
        return 8 * found >= len(files)

    def files(self, segment: int) -> FileList:
        """Return the files of a segment's pictures."""
        return cast(FileList, self._open(self.manifest.segments[segment].files, FileList))

    def vocabulary(self, name: str) -> Arrays:
        """Return what a component has fitted: a matcher's vocabulary, or a feature's codec."""
        bundle = self.manifest.component(name).vocabulary
        if not bundle or not self.manifest.segments:
            raise LookalikeError(
                f"The index {self.root} is empty. Fill it with `lookalike index FOLDER`."
            )
        return cast(Arrays, self._open(bundle, bundles.read_bundle))

    def cells(self, name: str, codec: Codec) -> dict[int, Segment]:
        """Return a feature's bundles, by segment."""
        return self._of(name, lambda path: Segment(path, codec))

    def rows(self, name: str) -> dict[int, RowBundle]:
        """Return a matcher's bundles, by segment."""
        return self._of(name, RowBundle)

    def rows_of(self, name: str, segment: int) -> RowBundle | None:
        """Return a matcher's bundle in one segment, if it has one."""
        bundle = self.manifest.segments[segment].bundles.get(name)
        return cast(RowBundle, self._open(bundle, RowBundle)) if bundle else None

    def inverted_files(self, name: str) -> list[InvertedFile]:
        """Return a matcher's."""
        return [self._open(each, InvertedFile) for each in self.manifest.component(name).postings]

    def _of(self, name: str, opener: Callable[[Path], Mapped]) -> dict[int, Any]:
        entries = enumerate(self.manifest.segments)
        return {n: self._open(e.bundles[name], opener) for n, e in entries if name in e.bundles}

    def _open(self, bundle: str, opener: Callable[[Path], object]) -> Any:
        if bundle not in self._opened:
            self._opened.setdefault(bundle, opener(self.root / bundle))
        return self._opened[bundle]
