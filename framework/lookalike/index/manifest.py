"""The manifest: the one file of an index that ever changes."""

import dataclasses
import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lookalike.errors import DamageError, LookalikeError
from lookalike.index import bundles

FORMAT = 1
FILE = "zarr.json"
LOCK = ".lock"
_PARTIAL = ".partial"
_BYSTANDERS = {LOCK, _PARTIAL, ".DS_Store", "Thumbs.db", "desktop.ini"}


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
    nearby: str | None = None
    """The folder's path from the index, for when the two are moved together."""
    min_size: int | None = None
    resolves: float = 0.0
    """Pixels across the smallest object that can be found in the median picture."""
    codec: str | None = None
    codec_files: int | None = None
    """How many files the codec was fitted on. None if it came with the feature."""
    background: str | None = None
    background_pages: int = 0
    """The collection's size when its own background was fitted."""
    skipped: str | None = None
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
    """Return whether a new index may be made here: it holds nothing that is somebody else's."""
    if not root.exists():
        return True
    return root.is_dir() and all(
        entry.name in _BYSTANDERS or _is_bundle(entry) for entry in root.iterdir()
    )


def _is_bundle(path: Path) -> bool:
    return bool(bundles.NAME.fullmatch(path.name)) and (path / FILE).is_file()


def _checksum(body: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(body, sort_keys=True).encode())


def read_manifest(root: Path) -> Manifest:
    """Return an index's manifest, or say why `root` is not an index that we can read."""
    foreign = LookalikeError(f"{root} is not a lookalike index. Choose another place with --index.")
    damage = DamageError(
        f"The index {root} is damaged: its manifest is missing, cut short or altered."
        " Run `lookalike index` on its folder again to rebuild it."
    )
    try:
        text = (root / FILE).read_bytes()
        body = json.loads(text)["attributes"]["lookalike"]
        version = body["format"]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        entries = list(root.iterdir()) if root.is_dir() else []
        ours = [entry for entry in entries if _is_bundle(entry)]
        if ours and all(e in ours or e.name in {FILE, *_BYSTANDERS} for e in entries):
            raise damage from None
        if is_vacant(root):
            raise LookalikeError(
                f"There is no index at {root}. Make one with `lookalike index FOLDER`,"
                " or name another with --index."
            ) from None
        raise foreign from None
    if version != FORMAT:
        raise LookalikeError(
            f"The index {root} has format {version}, and this lookalike reads format {FORMAT}."
            " Upgrade lookalike."
        )
    if body.pop("crc32", None) != _checksum(body):
        raise damage
    del body["format"]
    body["segments"] = [SegmentEntry(**entry) for entry in body["segments"]]
    return Manifest(**body)


def write_manifest(root: Path, manifest: Manifest) -> None:
    """Replace the manifest in one step. Every bundle that it names must be on the disk."""
    body = {"format": FORMAT, **dataclasses.asdict(manifest)}
    body["crc32"] = _checksum(body)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"lookalike": body}}
    (root / _PARTIAL).write_text(json.dumps(group), encoding="ascii")
    bundles.sync(root / _PARTIAL)
    (root / _PARTIAL).replace(root / FILE)
    bundles.sync(root)
