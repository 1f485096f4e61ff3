"""Tell pictures that were deleted from those whose drive is away, before anything is removed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from lookalike.core.errors import DamageError
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import File
from lookalike.store.bundles import read_bundle
from lookalike.store.catalogue import Catalogue
from lookalike.store.manifest import Manifest

_FILES_COMPARED = 24
_NAMESAKES = 3
_FEWEST_PAGES = 3
"""A smaller loss is taken for a deletion."""
_AWAY = 0.9
"""The share of a folder's files that must have gone. A mount point may hold a few strays."""


class Census:
    """An index's files, set beside those that a folder has now."""

    def __init__(self, root: Path, manifest: Manifest, folder: Path, files: Sequence[File]) -> None:
        self._root, self._folder, self._files = root, folder, files
        self._pages: dict[File, list[tuple[str, int]]] = defaultdict(list)
        """The bundle and picture of each indexed page."""
        for entry in manifest.segments:
            with suppress(DamageError):
                bundle = next(iter(entry.bundles.values()), "")
                for file, picture in Catalogue(root / entry.catalogue):
                    self._pages[file].append((bundle, picture))
        self._names = {file.name for file in files}
        self._new = self._names - {file.name for file in self._pages}

    def is_same_collection(self) -> bool:
        """Return whether a folder at a new path has at least half of the files, by content."""
        return self._share_found(list(self._pages), self._files) >= 0.5

    def is_replaced(self) -> bool:
        """Return whether other pictures have taken the place of nearly all the indexed ones."""
        present = {folder for name in self._names for folder in _folders(name)}
        # A sub-folder that is simply away says nothing of the rest, unless nothing else is left.
        near = [file for file in self._pages if file.name.rpartition("/")[0] in present]
        return bool(self._new) and self._is_away(near or list(self._pages))

    def away(self) -> dict[str, int]:
        """Return the outermost folders whose pictures have nearly all gone, with the pages lost."""
        if all(file.name in self._names for file in self._pages):
            return {}
        inside, away = defaultdict(list), dict[str, int]()
        for file in self._pages:
            for folder in _folders(file.name):
                inside[folder].append(file)
        # The whole folder comes last, and answers only for what no sub-folder does.
        for folder in [*sorted(inside.keys() - {""}), ""]:
            files = [f for f in inside[folder] if away.keys().isdisjoint(_folders(f.name))]
            if self._is_away(files):
                away[folder] = sum(len(self._pages[f]) for f in files if f.name not in self._names)
        return away

    def _is_away(self, files: Sequence[File]) -> bool:
        gone = [file for file in files if file.name not in self._names]
        if sum(len(self._pages[f]) for f in gone) < _FEWEST_PAGES or len(gone) < _AWAY * len(files):
            return False
        moved = self._share_found(gone, [file for file in self._files if file.name in self._new])
        return len(gone) * (1 - moved) >= _AWAY * len(files)

    def _share_found(self, indexed: Sequence[File], among: Sequence[File]) -> float:
        """Return how much of a seeded sample of indexed files is among these, under any name."""
        by_size = defaultdict(list)
        for file in among:
            by_size[file.size].append(file)

        def is_there(old: File) -> bool:
            def unlikeness(new: File) -> tuple[bool, ...]:
                endings = (file.name.rpartition("/")[2] for file in (old, new))
                return len(set(endings)) > 1, new.modified != old.modified, new.name != old.name

            # Files of one size, such as raw scans, may have been renamed beyond recognition.
            tries = max(_NAMESAKES, _FILES_COMPARED**2 // len(indexed))
            for new in sorted(by_size[old.size], key=unlikeness)[:tries]:
                with suppress(OSError):
                    if hashed(self._folder / new.name) == self._digest(old):
                        return True
            return False

        known, hashed = sorted(indexed), cache(digest_of)
        sample = np.random.default_rng(0).permutation(len(known))[:_FILES_COMPARED]
        return sum(is_there(known[at]) for at in sample) / len(sample) if len(sample) else 1

    def _digest(self, file: File) -> tuple[int, ...] | None:
        bundle, picture = self._pages[file][0]
        with suppress(DamageError):
            return tuple(read_bundle(self._root / bundle, "pictures")["pictures"][picture, :2])
        return None


def _folders(name: str) -> Iterator[str]:
    """Yield the folders that hold a file, from the indexed one itself, which is ''."""
    parts = name.split("/")
    return ("/".join(parts[:depth]) for depth in range(len(parts)))
