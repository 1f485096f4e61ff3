"""The manifest: the one file of an index that ever changes."""

import contextlib
import dataclasses
import json
import os
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from lookalike.core.errors import DamageError, LookalikeError
from lookalike.store import bundles

FORMAT = 2
FILE = bundles.METADATA
WORKSPACE = "lookalike-writer"
"""The folder of the files that only a writer uses. It also marks an index as ours."""
SPARE = f"{WORKSPACE}/spare.json"
"""A copy of the manifest, to repair it from."""
DRAFT = f"{WORKSPACE}/draft.json"
"""The manifest of a fresh start, which searches see only when it is finished."""
Entry = TypeVar("Entry", "Manifest", "ComponentEntry")
_SEGMENT_KEYS = itemgetter("pages", "bundles", "stamps", "dead")
_BYSTANDERS = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found"}


@dataclass
class ComponentEntry:
    """Something that is stored for every picture: a feature, a matcher, or the previews."""

    kind: str
    name: str
    options: dict[str, Any] = field(default_factory=dict)
    identity: str = ""
    spec: str = ""
    """The plugin as it was asked for, without the options that were left to their defaults."""
    geometry: dict[str, float] | None = field(default_factory=dict)
    """A feature's `Traits.geometry`. None until the pictures of format 1 have been checked."""
    vocabulary: str | None = None
    """The bundle with what it has fitted, which for a feature is its codec."""
    vocabulary_pages: int | None = None
    """How many pages that was fitted on. None if it came with the plugin."""
    lacking: int = 0
    """How many pictures it does not describe, as their files were away when it was added."""
    resolves: float = 0.0
    """Pixels across the smallest object that a feature finds in the median picture."""
    background: str | None = None
    background_asked: bool = False
    """Whether the user asked for the collection's own statistics."""
    background_pages: int = 0
    """The collection's size when they were fitted."""
    background_sample: int | None = None
    """Unless they were asked for, a checksum of the pictures that decided on them."""
    postings: dict[str, list[int]] = field(default_factory=dict)
    """A matcher's inverted files, with their stamps. A lookup reads all the rows that they lack."""


@dataclass
class SegmentEntry:
    """A live segment: bundles that describe the same pictures, in the same order."""

    files: str
    """The bundle that says which files show those pictures."""
    pages: int
    """Rows in the file list."""
    bundles: dict[str, str]
    """By component."""
    stamps: dict[str, list[int]]
    """By component, `bundles.stamp` of its bundle when that was last known to be whole."""
    dead: list[int] = field(default_factory=list)
    """The pictures that no file shows."""


@dataclass
class FolderEntry:
    """A folder of pictures."""

    label: str
    """What its files' names start with. Empty if it is the only one."""
    path: str
    nearby: str | None = field(default=None, compare=False)
    """Its path from the index, for when the two are moved together."""
    inode: int | None = field(default=None, compare=False)
    """It tells a folder whose files were all edited from another with the same names."""

    @classmethod
    def of(cls, label: str, folder: Path, root: Path) -> "FolderEntry":
        """Return the entry of a folder that is there."""
        nearby = Path(os.path.relpath(folder, root)) if folder.drive == root.drive else None
        return cls(label, str(folder), nearby.as_posix() if nearby else None, folder.stat().st_ino)


@dataclass
class Manifest:
    """Which bundles make up an index, and what they were made from."""

    folders: list[FolderEntry]
    components: list[ComponentEntry]
    """The first is a feature."""
    away: dict[str, int] = field(default_factory=dict)
    """`Changes.kept` of the last update."""
    min_size: int | None = None
    skipped: str | None = None
    catalogue: str | None = None
    """The bundle with the user's catalogue data."""
    links: str | None = None
    """The bundle that says which of its rows each page has."""
    fingerprints: list[str] = field(default_factory=list)
    """See `contents.note_fingerprints`."""
    unfinished: bool = False
    """Whether an update is under way, or was stopped, with pictures to add or statistics to fit."""
    segments: list[SegmentEntry] = field(default_factory=list)
    format: int = FORMAT
    """The one that it was read from."""

    @property
    def bundles(self) -> set[str]:
        """The names of all the live bundles."""
        names = {self.skipped, self.catalogue, self.links}
        names |= {name for each in self.components for name in (each.vocabulary, each.background)}
        names |= {name for each in self.components for name in each.postings}
        names |= {name for each in self.segments for name in (each.files, *each.bundles.values())}
        return {name for name in names if name}

    @property
    def vocabularies(self) -> dict[str, str | None]:
        """By component. Cells and rows made with one vocabulary cannot be mixed with another's."""
        return {each.name: each.vocabulary for each in self.components}

    def component(self, name: str) -> ComponentEntry:
        """Return the entry of a component that the index has."""
        return next(each for each in self.components if each.name == name)


def is_vacant(root: Path) -> bool:
    """Return whether there is neither an index here, nor anything of somebody else's."""
    if not root.exists():
        return True
    return root.is_dir() and {entry.name for entry in root.iterdir()} <= {WORKSPACE, *_BYSTANDERS}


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
    if version not in range(1, FORMAT + 1):
        raise LookalikeError(
            f"The index {root} has format {version}, and this lookalike reads up to"
            f" format {FORMAT}. Upgrade lookalike."
        )
    if body.pop("crc32", None) != bundles.checksum(body):
        raise _damage(root)
    if version == 1:
        body |= _from_format_1(body)
    body["components"] = [_entry(ComponentEntry, each) for each in body["components"]]
    body["segments"] = [
        SegmentEntry(each.get("files") or each["catalogue"], *_SEGMENT_KEYS({"dead": []} | each))
        for each in body["segments"]
    ]
    lone = {"label": "", "path": body.get("folder"), "nearby": body.get("nearby")}
    folders = body.get("folders") or [lone | {"inode": body.get("folder_inode")}]
    return _entry(Manifest, body | {"folders": [FolderEntry(**each) for each in folders]})


def _entry(kind: type[Entry], body: dict[str, Any]) -> Entry:
    """Keys that this version does not know are ignored."""
    known = {field.name for field in dataclasses.fields(kind)}
    return kind(**{key: value for key, value in body.items() if key in known})


def _from_format_1(body: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one feature, whose keys lay in the manifest itself. Its bundles are as ours."""
    name = body["feature"]
    feature = body | {
        "kind": "feature",
        "name": name,
        "spec": body.get("spec") or name,
        "geometry": None,
        "vocabulary": body["codec"],
        "vocabulary_pages": body["codec_pages"],
        "background_asked": bool(body["background"]) and body.get("background_sample") is None,
    }
    segments = [
        {"bundles": {name: each.pop("cells")}, "stamps": {name: each.pop("stamp")}} | each
        for each in body["segments"]
    ]
    return {"components": [feature], "segments": segments}


def _no_manifest(root: Path) -> LookalikeError:
    if is_vacant(root):
        return LookalikeError(
            f"There is no index at {root}. Make one with `lookalike index FOLDER`,"
            " or name another with `path=`."
        )
    if (root / WORKSPACE).is_dir():
        return _damage(root)
    return LookalikeError(f"{root} is not a lookalike index. Choose another place with `path=`.")


def _damage(root: Path) -> DamageError:
    return DamageError(
        f"The index {root} is damaged: its manifest is missing, cut short or altered."
        " Run `lookalike index` on its folder again to repair it."
    )


def write_manifest(root: Path, manifest: Manifest, *, draft: bool = False) -> None:
    """Replace the manifest in one step. Every bundle that it names must be on the disk."""
    # `dataclasses.asdict` would copy every entry, which is most of the cost with many segments.
    body = vars(manifest) | {"format": FORMAT}
    lists = "folders", "components", "segments"
    body |= {key: list(map(vars, getattr(manifest, key))) for key in lists}
    body["crc32"] = bundles.checksum(body)
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"lookalike": body}}
    text, partial = json.dumps(group).encode(), root / WORKSPACE / "partial.json"
    for path in [root / DRAFT] if draft else [root / FILE, root / SPARE]:
        with contextlib.suppress(FileNotFoundError):
            if path.read_bytes() == text:
                continue
        partial.write_bytes(text)
        bundles.sync(partial)
        bundles.move(partial, path)
        bundles.sync(path.parent)
