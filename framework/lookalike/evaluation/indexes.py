"""Find, or build, an index of a set's pictures."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from lookalike.api import Index, default_location
from lookalike.compute.cluster import Scheduler, connect
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.locations import cache_folder
from lookalike.core.progress import Progress
from lookalike.evaluation.methods import Method
from lookalike.evaluation.sets import LabelledSet, picture_name, shortfall
from lookalike.indexing.plan import default_components
from lookalike.interfaces.components import Component, Components, laid_out
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.output.names import slug
from lookalike.pictures.identity import digest_of
from lookalike.store.files import Version
from lookalike.store.manifest import is_vacant

_log = logging.getLogger("lookalike")


class Held(NamedTuple):
    """A file in an index."""

    version: Version
    digest: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Indexed:
    """An index, which may hold other pictures too, seen from a set."""

    index: Index
    labelled: LabelledSet

    @cached_property
    def components(self) -> list[Component]:
        """The index's features and matchers."""
        return self.index.snapshots.read(lambda now: list(map(now.plugin, now.names())))

    def holds(self, wanted: Sequence[Component]) -> bool:
        """Return whether the index has all of these."""
        return all(each in self.components for each in wanted)

    def as_stored(self, wanted: list[Component]) -> list[Component]:
        """Return these in the index's own layout, if it then has them all."""
        entries = self.index.snapshots.read(lambda now: now.snapshot.manifest.components)
        own = {entry.name: entry for entry in entries}
        stored = [laid_out(each, own[each.name]) if each.name in own else each for each in wanted]
        return stored if self.holds(stored) else wanted

    @cached_property
    def sizes(self) -> dict[Held, dict[int, tuple[int, int]]]:
        """For every file in the index, the width and height of each page."""

        def sizes(now: Components) -> dict[Held, dict[int, tuple[int, int]]]:
            found = defaultdict[Held, dict[int, tuple[int, int]]](dict)
            for number, segment in now.layer().segments.items():
                for version, picture in now.snapshot.files(number).versions():
                    header = segment.headers[picture]
                    found[Held(version, header.content.digest)][header.content.page] = header.size
            return dict(found)

        return self.index.snapshots.read(sizes)

    @cached_property
    def _held(self) -> dict[str, Held]:
        """By each of the set's files, the one that has its name and its content."""
        # The index may be of a folder above or below the set's, or of a copy.
        alike, folder, taken = defaultdict(list), self.index.folders, {}
        for file in self.sizes:
            alike[PurePosixPath(file.version.name).name, file.version.size].append(file)
        own = Folders(self.labelled.folder)
        for image in self.labelled.images:
            path = self.labelled.folder / image
            now = Version.of(own, image)
            files = alike.get((path.name, now.size), [])
            same = [
                f for f in files if f.version[1:] == now[1:] and folder / f.version.name == path
            ]
            if files and not same:
                with suppress(OSError):
                    digest = digest_of(path)
                    same = [file for file in files if file.digest == digest]
            if same:
                taken[max(same, key=partial(_shared_ending, path))] = image
        return {image: file for file, image in taken.items()}

    @cached_property
    def names(self) -> dict[str, str]:
        """The index's name for each of the set's files that it holds."""
        return {image: file.version.name for image, file in self._held.items()}

    def _size(self, image: str, page: int) -> tuple[int, int] | None:
        return self.sizes[self._held[image]].get(page) if image in self._held else None

    def gaps(self) -> tuple[str, ...]:
        """Return a line on unreadable pictures.

        Any other that the index lacks is an error, and so is one that was labelled at another size.
        """
        absent = [image for image in self.labelled.images if image not in self.names]
        skipped = {PurePosixPath(name).name for name in self.index.info().skipped}
        if stale := [image for image in absent if PurePosixPath(image).name not in skipped]:
            raise LookalikeError(
                f"The index {self.index.path} lacks {len(stale):,} of the set's pictures, such as"
                f" {stale[0]}. Update it with `lookalike index`, or leave out `index=`."
            )
        for image, page, (width, height), source in self.labelled.frames:
            size = self._size(image, page) or (width, height)
            if max(abs(size[0] - width), abs(size[1] - height)) > 1:
                raise LookalikeError(
                    f"Malformed annotation in {source}: its boxes are for {width:g}×{height:g}"
                    f" pixels, and {picture_name(image, page)} is {size[0]}×{size[1]} when upright."
                    " If it was resized or turned since, do the same to its boxes; then correct"
                    " the size."
                )
        pictures = self.labelled.pictures
        unread = (name for name, place in pictures.items() if not self._size(*place))
        return shortfall(unread, len(pictures), "pictures", "cannot be read")


def _shared_ending(path: Path, file: Held) -> tuple[bool, list[bool]]:
    """Return a key that is greater the more of a path's last parts a file's name has."""
    pairs = zip(path.parts[::-1], file.version.name.split("/")[::-1], strict=False)
    same = [first == second for first, second in pairs]
    return all(same), same


class Indexes:
    """The user's own, which are never updated, and ours in a cache, which always are."""

    def __init__(
        self,
        sets: Sequence[LabelledSet],
        given: Sequence[Path],
        cache: Path | None,
        registry: Registry,
        threads: int | None,
        scheduler: Scheduler,
        progress: Progress,
    ) -> None:
        self._sets, self._cache = sets, cache or cache_folder()
        self._registry, self._threads, self._progress = registry, threads, progress
        self._cluster = connect(scheduler)
        self._vacant = [path for path in given if is_vacant(path)]
        self._ready: list[Indexed] = []
        for path in given:
            if path not in self._vacant:
                self._adopt(path)
        self._given = list(self._ready)
        if not given and not cache:
            with suppress(LookalikeError):  # it is used only if it happens to fit
                self._adopt(default_location())

    def _adopt(self, path: Path) -> None:
        index = Index(path, registry=self._registry, threads=self._threads, scheduler=self._cluster)
        views = [view for labelled in self._sets if (view := Indexed(index, labelled)).names]
        if not views:
            raise LookalikeError(
                f"{index.path} is the index of {index.folders}, not of"
                f" {self._sets[0].folder}. Name another with `index=`, or leave it out."
            )
        for view in views:
            view.gaps()
            _log.info("Using the %s index %s.", _named(view.components), index.path)
        self._ready += views

    def components(self, methods: Sequence[Method]) -> list[list[Component]]:
        """Return each method's features and matchers. An index that was given must suit one."""
        registry = self._registry
        usual = self._ready[0].components if self._ready else default_components(registry)
        chosen = [method.components(usual, registry) for method in methods]
        for view in self._given:
            if not any(map(view.holds, chosen)):
                chosen = list(map(view.as_stored, chosen))
            if not any(map(view.holds, chosen)):
                raise LookalikeError(
                    f"{view.index.path} was made with {_named(view.components)!r}, not"
                    f" {_named(chosen[0])!r}. Leave out `index=`, or the feature."
                )
        return chosen

    def of(self, labelled: LabelledSet, wanted: Sequence[Component]) -> Indexed:
        """Return an index of a set that holds these, having built or updated it if need be."""
        views = [view for view in self._ready if view.holds(wanted)]
        for view in views:
            if view.labelled is labelled:
                return view
        index = next(
            (v.index for v in views if labelled.folder in v.index.folders.paths.values()), None
        )
        if index is None:
            path = self._place(labelled, wanted)
            _log.info("Keeping the %s index of %s in %s.", _named(wanted), labelled.folder, path)
            index = Index.build(
                labelled.folder,
                path,
                feature=cast(Feature, wanted[0]),
                add=wanted[1:],
                prune=True,  # the index must have the set's pictures as they are now
                registry=self._registry,
                threads=self._threads,
                scheduler=self._cluster,
                progress=self._progress,
            )
        self._ready.append(Indexed(index, labelled))
        return self._ready[-1]

    def _place(self, labelled: LabelledSet, wanted: Sequence[Component]) -> Path:
        versions = [(each, each.identity, getattr(each, "traits", None)) for each in wanted]
        key = repr((labelled.folder, versions)).encode()
        name = "-".join(map(slug, [labelled.folder.name, *(each.name for each in wanted)]))
        cached = self._cache / f"{name}-{hashlib.sha256(key).hexdigest()[:12]}.zarr"
        path = (self._vacant.pop(0) if self._vacant else cached).resolve()
        if any(
            path.is_relative_to(each.path) or path.is_relative_to(each.folder)
            for each in self._sets
        ):
            raise LookalikeError(
                f"The index {path} would be inside the set. Choose another place with `index=` or"
                " `cache=`."
            )
        return path


def _named(components: Sequence[Component]) -> str:
    return " ".join(each.spec for each in components)
