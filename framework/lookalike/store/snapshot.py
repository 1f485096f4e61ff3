"""An index as it was at one moment, for reading."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lookalike.core.arrays import Arrays
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.folders import Folders
from lookalike.store import bundles
from lookalike.store.codec import Codec
from lookalike.store.files import FileList
from lookalike.store.manifest import Manifest, read_manifest
from lookalike.store.mapped import Mapped
from lookalike.store.postings import InvertedFile
from lookalike.store.rows import RowBundle
from lookalike.store.segment import Segment

if TYPE_CHECKING:
    from lookalike.store.catalogue import Catalogue

_FILES_COMPARED = 32


def whereabouts(root: Path, manifest: Manifest) -> Folders:
    """Return where each folder is: beside the index, if it was moved or copied with it."""
    recorded = Folders({entry.label: Path(entry.path) for entry in manifest.folders})

    def has_files(label: str, folder: Path) -> bool:
        """Whether a folder has some of those with this label, by name and size."""
        every = (file for each in manifest.segments for file, _ in FileList(root / each.files))
        files = (file for file in every if recorded.split(file.name)[0] == label)
        found, sample = 0, []
        with suppress(DamageError):
            sample = list(islice(files, _FILES_COMPARED))
        for name, size, _ in sample:
            with suppress(OSError):
                found += (folder / recorded.split(name)[1]).stat().st_size == size
        return 8 * found >= len(sample)

    paths = dict(recorded.paths)
    for entry in manifest.folders:
        path = paths[entry.label]
        beside = (root / entry.nearby).resolve() if entry.nearby else path
        if (
            beside != path
            and beside.is_dir()
            and (not path.is_dir() or has_files(entry.label, beside))
        ):
            paths[entry.label] = beside
    return Folders(paths)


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
    def folders(self) -> Folders:
        """Where the pictures are."""
        return whereabouts(self.root, self.manifest)

    @cached_property
    def catalogue(self) -> "Catalogue | None":
        """The user's catalogue data, if any has been joined."""
        if not self.manifest.catalogue:
            return None
        from lookalike.store.catalogue import Catalogue

        return Catalogue(self.root, self.manifest)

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
