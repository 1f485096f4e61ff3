"""Tell pictures that were deleted from those whose drive is away, before anything is removed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from lookalike.core.errors import DamageError
from lookalike.core.folders import Folders
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import File
from lookalike.store.bundles import read_bundle
from lookalike.store.files import FileList, Version
from lookalike.store.manifest import Manifest

_FILES_COMPARED = 24
_NAMESAKES = 3
_FEWEST_PAGES = 3
"""A smaller loss is taken for a deletion."""
_AWAY = 0.9
"""The share of a folder's files that must have gone. A mount point may hold a few strays."""


Pages = dict[Version, list[tuple[str, int]]]
"""By file, the bundle and picture of each indexed page."""


def indexed_pages(root: Path, manifest: Manifest) -> Pages:
    """Return the pages of every list of files that is whole."""
    pages: Pages = defaultdict(list)
    for entry in manifest.segments:
        with suppress(DamageError):
            bundle = next(iter(entry.bundles.values()), "")
            for file, picture in FileList(root / entry.files).versions():
                pages[file].append((bundle, picture))
    return pages


class Census:
    """An index's files, set beside those that its folders have now.

    away : `Changes.kept` of the last update
    """

    def __init__(
        self,
        root: Path,
        pages: Pages,
        away: dict[str, int],
        folders: Folders,
        files: Sequence[File],
    ) -> None:
        self._root, self._pages, self._away, self._folders = root, pages, away, folders
        self._listed = {file.name: file for file in files}
        indexed = {file[:3] for file in self._pages}
        self._new = [file for file in files if (*file[:2], file.modified % 2**63) not in indexed]
        self._kept = self._listed.keys() - {file.name for file in self._new}
        """The names of the files that are as they were."""

    def is_same_collection(self) -> bool:
        """Return whether a folder at a new path has at least half of the files, by content."""
        listed = list(self._listed.values())
        return any(
            self._share_found(some, listed) >= 0.5 for some in (self._near(), [*self._pages])
        )

    def is_replaced(self, elsewhere: bool) -> bool:
        """Return whether other pictures have taken the place of nearly all the indexed ones."""
        return bool(self._new) and self._is_away(self._near(), elsewhere)

    def _near(self) -> list[Version]:
        """A sub-folder that is away says nothing of the rest, unless nothing else is left."""
        present = {folder for name in self._listed for folder in _folders(name)}
        present -= self._away.keys() - {""}
        return [f for f in self._pages if f.name.rpartition("/")[0] in present] or [*self._pages]

    def away(self, unreachable: Sequence[str]) -> dict[str, int]:
        """Return the outermost folders whose pictures have nearly all gone, with the pages lost.

        unreachable : files and folders that cannot be looked at, and so are away too
        """
        if all(file.name in self._listed for file in self._pages):
            return {}
        inside, away, hidden = defaultdict(list), dict[str, int](), set(unreachable)
        for file in self._pages:
            for folder in (*_folders(file.name), *({file.name} & hidden)):
                inside[folder].append(file)
        # The whole folder comes last, and answers only for what no sub-folder does.
        for folder in [*sorted(inside.keys() - {""}), ""]:
            files = [
                f for f in inside[folder] if away.keys().isdisjoint((*_folders(f.name), f.name))
            ]
            lost = self._count([file for file in files if file.name not in self._listed])
            # What has since been put at an empty mount point does not make the drive present.
            still = lost >= _AWAY * self._away.get(folder, np.inf)
            if lost and (still or folder in hidden or self._is_away(files, False)):
                away[folder] = lost
        return away

    def _is_away(self, files: Sequence[Version], elsewhere: bool) -> bool:
        """elsewhere : whether the folder is known not to be the one that was indexed"""
        gone = [file for file in files if file.name not in self._kept]
        if self._count(gone) < _FEWEST_PAGES or len(gone) < _AWAY * len(files):
            return False
        # Editing keeps a file's name, and dates it later than it was indexed.
        listed = [(old, self._listed[old.name]) for old in gone if old.name in self._listed]
        edited = sum(new.modified >= old.changed for old, new in listed)
        if edited >= _AWAY * len(gone) and not elsewhere:
            return False
        return self._share_found(gone, self._new) < 0.5

    def _count(self, files: Sequence[Version]) -> int:
        return sum(len(self._pages[file]) for file in files)

    def _share_found(self, indexed: Sequence[Version], among: Sequence[File]) -> float:
        """Return how much of a seeded sample of indexed files is among these, under any name."""
        by_size = defaultdict(list)
        for file in among:
            by_size[file.size].append(file)

        def is_there(old: Version) -> bool:
            def unlikeness(new: File) -> tuple[bool, ...]:
                endings = {name.rpartition("/")[2] for name in (old.name, new.name)}
                return len(endings) > 1, new.modified != old.modified, new.name != old.name

            # Files of one size, such as raw scans, may have been renamed beyond recognition.
            tries = max(_NAMESAKES, _FILES_COMPARED**2 // len(indexed))
            for new in sorted(by_size[old.size], key=unlikeness)[:tries]:
                with suppress(OSError):
                    if hashed(self._folders / new.name) == self._digest(old):
                        return True
            return False

        known, hashed = sorted(indexed), cache(digest_of)
        sample = np.random.default_rng(0).permutation(len(known))[:_FILES_COMPARED]
        return sum(is_there(known[at]) for at in sample) / len(sample) if len(sample) else 1

    def _digest(self, file: Version) -> tuple[int, ...] | None:
        bundle, picture = self._pages[file][0]
        with suppress(DamageError):
            return tuple(read_bundle(self._root / bundle, "pictures")["pictures"][picture, :2])
        return None


def _folders(name: str) -> Iterator[str]:
    """Yield the folders that hold a file, from the indexed one itself, which is ''."""
    parts = name.split("/")
    return ("/".join(parts[:depth]) for depth in range(len(parts)))
