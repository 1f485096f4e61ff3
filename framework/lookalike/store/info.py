"""A summary of an index, for people to read."""

from dataclasses import dataclass
from pathlib import Path

from lookalike.store.bundles import size_of
from lookalike.store.skipped import read_skipped
from lookalike.store.snapshot import Snapshot


@dataclass(frozen=True)
class Info:
    """What an index holds. `feature`, `options`, `resolves` and `background` are its first's."""

    path: Path
    folder: Path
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


def describe(snapshot: Snapshot) -> Info:
    """Return what one snapshot holds."""
    manifest, root = snapshot.manifest, snapshot.root
    first = manifest.components[0]
    return Info(
        path=root,
        folder=snapshot.folder,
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
    )
