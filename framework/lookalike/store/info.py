"""A summary of an index, for people to read."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lookalike.store.bundles import size_of
from lookalike.store.contents import fingerprints
from lookalike.store.skipped import read_skipped
from lookalike.store.snapshot import Snapshot


@dataclass(frozen=True)
class FolderInfo:
    """One of an index's folders."""

    label: str
    """What its files' names start with. Empty if it is the only one."""
    path: Path
    pictures: int
    present: bool


@dataclass(frozen=True)
class Info:
    """What an index holds. `feature`, `options`, `resolves` and `background` are its first's."""

    path: Path
    folder: Path
    """The first of `folders`."""
    format: int
    feature: str
    options: dict[str, object]
    pictures: int
    """Each page of a document counts, and each of several identical files."""
    segments: int
    bytes: int
    min_size: int | None
    resolves: float
    """Pixels across the smallest object that the dense scan finds in the median picture."""
    background: str
    skipped: dict[str, str]
    """The cause, by file name."""
    features: list[str]
    """Each with its changed options."""
    matchers: list[str]
    folders: list[FolderInfo]
    fingerprint: str
    """Of the pictures' bytes, as in the record of a search."""
    catalogue: list[str]
    """The columns of its catalogue data."""


def describe(snapshot: Snapshot) -> Info:
    """Return what one snapshot holds."""
    manifest, root = snapshot.manifest, snapshot.root
    first = manifest.components[0]
    return Info(
        path=root,
        folder=snapshot.folders.first,
        format=manifest.format,
        feature=first.name,
        options=first.options,
        pictures=snapshot.pages,
        segments=len(manifest.segments),
        bytes=sum(size_of(root / name) for name in manifest.bundles),
        min_size=manifest.min_size,
        resolves=round(first.resolves, 1),
        background="collection" if first.background else "generic",
        skipped=read_skipped(root, manifest),
        features=[each.spec for each in manifest.components if each.kind == "feature"],
        matchers=[each.spec for each in manifest.components if each.kind == "matcher"],
        folders=_folders(snapshot),
        fingerprint=fingerprints(root, manifest)[0],
        catalogue=[each.name for each in snapshot.catalogue.columns] if snapshot.catalogue else [],
    )


def _folders(snapshot: Snapshot) -> list[FolderInfo]:
    folders, counts = snapshot.folders, Counter({"": snapshot.pages})
    if len(folders.paths) > 1:
        for number in range(len(snapshot.manifest.segments)):
            counts.update(name.partition("/")[0] for name in snapshot.files(number).names())
    return [
        FolderInfo(label, path, counts[label], _has_entries(path))
        for label, path in folders.paths.items()
    ]


def _has_entries(folder: Path) -> bool:
    """A drive that is not mounted may leave an empty folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False
