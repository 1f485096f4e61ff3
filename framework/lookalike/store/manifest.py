"""The manifest: the one file of an index that ever changes."""

import contextlib
import dataclasses
import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lookalike.core.errors import DamageError, LookalikeError
from lookalike.store import bundles

FORMAT = 1
FILE = bundles.METADATA
DESK = "lookalike-writer"
"""The folder of the files that only a writer uses. It also marks an index as ours."""
SPARE = f"{DESK}/spare.json"
"""A copy of the manifest, to repair it from."""
DRAFT = f"{DESK}/draft.json"
"""The manifest of a fresh start, which searches see only when it is finished."""
_BYSTANDERS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


@dataclass
class SegmentEntry:
    """A live segment."""

    cells: str
    """The bundle with its pictures' cells."""
    catalogue: str
    """The bundle that says which files show those pictures."""
    pages: int
    """Rows in the catalogue."""
    stamp: list[int]
    """`bundles.stamp` of the cells when they were last known to be whole."""


@dataclass
class Manifest:
    """Which bundles make up an index, and what they were made from."""

    feature: str
    options: dict[str, Any]
    identity: str
    folder: str
    spec: str = ""
    """The feature as it was asked for, without the options that were left to their defaults."""
    nearby: str | None = None
    """The folder's path from the index, for when the two are moved together."""
    min_size: int | None = None
    resolves: float = 0.0
    """Pixels across the smallest object that can be found in the median picture."""
    codec: str | None = None
    codec_pages: int | None = None
    """How many pages the codec was fitted on. None if it came with the feature."""
    background: str | None = None
    background_pages: int = 0
    """The collection's size when its own background was fitted."""
    background_sample: int | None = None
    """A checksum of the pictures that decided the background. None if the user asked for it."""
    skipped: str | None = None
    unfinished: bool = False
    """Whether an update is under way, or was stopped, with pictures to add or statistics to fit."""
    segments: list[SegmentEntry] = field(default_factory=list)

    @property
    def bundles(self) -> set[str]:
        """The names of all the live bundles."""
        names = {self.codec, self.background, self.skipped}
        names |= {name for entry in self.segments for name in (entry.cells, entry.catalogue)}
        return {name for name in names if name}

    def locate_folder(self, root: Path) -> Path:
        """Return where the pictures are now."""
        if self.nearby and not Path(self.folder).is_dir() and (root / self.nearby).is_dir():
            return (root / self.nearby).resolve()
        return Path(self.folder)

    def set_folder(self, root: Path, folder: Path) -> None:
        """Record where the pictures are."""
        self.folder = str(folder)
        self.nearby = (
            Path(os.path.relpath(folder, root)).as_posix() if folder.drive == root.drive else None
        )


def is_vacant(root: Path) -> bool:
    """Return whether there is neither an index here, nor anything of somebody else's."""
    if not root.exists():
        return True
    return root.is_dir() and {entry.name for entry in root.iterdir()} <= {DESK, *_BYSTANDERS}


def read_manifest(root: Path, name: str = FILE) -> Manifest:
    """Return an index's manifest, or say why `root` is not an index that we can read."""
    try:
        try:
            body = json.loads((root / name).read_bytes())["attributes"]["lookalike"]
            version = body["format"]
        except bundles.ABSENT + bundles.MALFORMED:
            raise _no_manifest(root) from None
    except OSError as error:
        raise bundles.unreadable(root, error) from error
    if version != FORMAT:
        raise LookalikeError(
            f"The index {root} has format {version}, and this lookalike reads format {FORMAT}."
            " Upgrade lookalike."
        )
    if body.pop("crc32", None) != bundles.checksum(body):
        raise _damage(root)
    body["segments"] = [SegmentEntry(**entry) for entry in body["segments"]]
    known = {field.name for field in dataclasses.fields(Manifest)}
    return Manifest(**{key: value for key, value in body.items() if key in known})


def _no_manifest(root: Path) -> LookalikeError:
    if is_vacant(root):
        return LookalikeError(
            f"There is no index at {root}. Make one with `lookalike index FOLDER`,"
            " or name another with --index."
        )
    if (root / DESK).is_dir():
        return _damage(root)
    return LookalikeError(f"{root} is not a lookalike index. Choose another place with --index.")


def _damage(root: Path) -> DamageError:
    return DamageError(
        f"The index {root} is damaged: its manifest is missing, cut short or altered."
        " Run `lookalike index` on its folder again to repair it."
    )


def write_manifest(root: Path, manifest: Manifest, *, draft: bool = False) -> None:
    """Replace the manifest in one step. Every bundle that it names must be on the disk."""
    # `dataclasses.asdict` would copy every entry, which is most of the cost with many segments.
    body = {"format": FORMAT, **vars(manifest), "segments": list(map(vars, manifest.segments))}
    body["crc32"] = bundles.checksum(body)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"lookalike": body}}
    text, partial = json.dumps(group).encode(), root / DESK / "partial.json"
    for path in [root / DRAFT] if draft else [root / FILE, root / SPARE]:
        with contextlib.suppress(FileNotFoundError):
            if path.read_bytes() == text:
                continue
        partial.write_bytes(text)
        bundles.sync(partial)
        bundles.move(partial, path)
        bundles.sync(path.parent)
