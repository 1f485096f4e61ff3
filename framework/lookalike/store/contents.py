"""What each indexed page is, whatever it is called, and a fingerprint of them all."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Ints
from lookalike.pictures.identity import digest_in
from lookalike.store import bundles
from lookalike.store.files import FileList
from lookalike.store.manifest import Manifest, SegmentEntry

_DIGITS = 32


class Page(NamedTuple):
    """One page of one file."""

    name: str
    digest: int
    """Half of the file's."""
    page: int


def contents_of(root: Path, segment: SegmentEntry, files: FileList) -> Ints:
    """Return, for each row of a segment's files, the two halves of its digest and its page."""
    return np.asarray(_pictures(root, segment)[files.pictures, :3])


def _pictures(root: Path, segment: SegmentEntry) -> Ints:
    bundle = next(iter(segment.bundles.values()))
    return np.asarray(bundles.read_bundle(root / bundle, "pictures")["pictures"])


def pages_of(root: Path, segment: SegmentEntry) -> Iterator[Page]:
    """Return the page of each row of a segment's files."""
    files = FileList(root / segment.files)
    digests, _, pages = contents_of(root, segment, files).T.tolist()
    return map(Page, files.names(), digests, pages)


class Holdings:
    """Finds indexed files by their bytes."""

    def __init__(self, root: Path, manifest: Manifest) -> None:
        self._root = root
        self._digests = {
            each.files: _pictures(root, each)[:, :2].copy() for each in manifest.segments
        }

    def names(self, content: str) -> Iterator[str]:
        """Yield the names of the files that have this `Hit.content`."""
        first, last = digest_in(content)
        for files, digests in self._digests.items():
            for picture in np.flatnonzero(digests[:, 0] == first).tolist():
                if digests[picture, 1] == last:
                    yield from (
                        file.name for file in FileList(self._root / files).files_of(picture)
                    )


def noted_fingerprints(manifest: Manifest) -> list[str] | None:
    """Return what `note_fingerprints` noted, unless the files have changed since."""
    noted = manifest.fingerprints
    return noted[1:] if noted and noted[0] == _lists(manifest) else None


def note_fingerprints(root: Path, manifest: Manifest) -> None:
    """Have a manifest hold its fingerprints, so that a search need not work them out."""
    manifest.fingerprints = [_lists(manifest), *fingerprints(root, manifest)]


def fingerprints(root: Path, manifest: Manifest) -> list[str]:
    """Return a digest of the pictures' bytes, and one of those with their names.

    Neither depends on where the collection is, or on how or in what order it was indexed.
    """
    if noted := noted_fingerprints(manifest):
        return noted
    tables, names = [np.empty((0, 3), np.int64)], []
    for segment in manifest.segments:
        files = FileList(root / segment.files)
        tables.append(contents_of(root, segment, files))
        names += files.names()
    table = np.concatenate(tables).astype("<i8")
    by_content = table[np.lexsort(table.T)].tobytes()
    order = sorted(np.argsort(table[:, 2]).tolist(), key=names.__getitem__)
    by_name = table[order].tobytes() + os.fsencode("\0".join(names[at] for at in order))
    return [hashlib.sha256(each).hexdigest()[:_DIGITS] for each in (by_content, by_name)]


def _lists(manifest: Manifest) -> str:
    return hashlib.sha256("".join(e.files for e in manifest.segments).encode()).hexdigest()[:16]
