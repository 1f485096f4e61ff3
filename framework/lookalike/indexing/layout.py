"""Which folders an index is to have, given those that it has and those that were named."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.folders import Folders, labelled
from lookalike.indexing.absences import Census, Pages, indexed_pages
from lookalike.indexing.plan import Request
from lookalike.output.names import composed, portable
from lookalike.pictures.listing import Listing, joined, list_files, no_pictures
from lookalike.store.files import FileList, write_file_list
from lookalike.store.manifest import FolderEntry, Manifest
from lookalike.store.snapshot import whereabouts

Lister = Callable[[Path], Listing]


def list_folder(folder: Path) -> Listing:
    """Return what a folder holds, or raise if it has no pictures, as when its drive is away."""
    if not folder.is_dir():
        raise LookalikeError(
            f"There is no folder {folder}. If it is on a drive, check that it is mounted."
        )
    listing = list_files(folder)
    if not listing.files:
        raise no_pictures(folder, listing.skipped)
    return listing


@dataclass(eq=False)
class _Place:
    """A folder that the index is to have."""

    path: Path
    was: FolderEntry | None = None
    listing: Listing | None = None
    """None if it is away."""
    holds: dict[str, str] = field(default_factory=dict)
    """By label, the path inside it of each of the index's folders that it takes in."""
    replaced: bool = False
    """Whether its pictures are to give way to others."""


class Layout:
    """The folders after an update, the files in them, and what becomes of the indexed names.

    Every folder is kept and updated, named or not. One that is named for the first time is one of
    them that has moved, if it has its files, and otherwise joins them.
    """

    def __init__(self, request: Request, shown: Manifest | None, lister: Lister) -> None:
        self._request, self._lister, self.notes = request, lister, list[str]()
        self._shown = shown or Manifest([], [])
        self._former = whereabouts(request.root, self._shown) if shown else Folders(request.root)
        self._census = cache(self._take_census)
        self._left = self._kept_entries()
        """The index's folders that have no place yet."""
        self._places = self._arrange()
        labels = _labels(self._places)
        self._by_label = dict(zip(labels, self._places, strict=True))
        self.folders = Folders({label: each.path for label, each in self._by_label.items()})
        self.entries = [self._entry(*each) for each in self._by_label.items()]
        self.listing = joined({k: each.listing for k, each in self._by_label.items()}, self.folders)
        self._prefixes = {
            old: labelled(label, inside)
            for label, each in self._by_label.items()
            for old, inside in each.holds.items()
        }
        self.is_another = not self._prefixes or any(each.replaced for each in self._places)
        """Whether other pictures take the place of indexed ones, perhaps under the same names."""

    def _kept_entries(self) -> list[FolderEntry]:
        request, entries = self._request, list(self._shown.folders)
        for text in request.drop:
            path = Path(text).expanduser().resolve()
            at = [e for e in entries if path in (Path(e.path), self._former.paths[e.label])]
            meant = [e for e in entries if e.label and e.label == text.rstrip("/\\")] or at
            if len(meant) != 1 or path in request.folders:
                held = ", ".join(f"{e.label} ({e.path})" if e.label else e.path for e in entries)
                raise LookalikeError(
                    f"Cannot drop {text}. Name one of the index's folders, and do not index it at"
                    f" the same time. It has {held or 'none'}."
                )
            entries.remove(meant[0])
        if not (entries or request.folders):
            raise LookalikeError(
                "Name a folder of pictures to index."
                + (" An index cannot drop its last." if request.drop else "")
            )
        return entries if self._shown.segments or not request.folders else []

    def _arrange(self) -> list[_Place]:
        request, had = self._request, list(self._left)
        places = [_Place(path) for path in self._named()]
        for place in places:
            self._stay(place)
        for place in places:
            self._take_in(place)
        anchored = bool(request.drop) or any(place.holds for place in places)
        for place in places:
            if place.listing and not place.holds:
                self._move(place, anchored)
            elif not (place.listing or any(Path(entry.path) == place.path for entry in had)):
                self._lister(place.path)  # says why a new folder will not do
        for place in places:
            if not place.was and (there := self._there(place)):
                self._keep(place, there[0])
        places = [place for place in places if place.listing or place.was]
        if had and not request.drop and not any(place.holds for place in places):
            if request.rebuild:
                return places
            raise LookalikeError(
                f"{request.root} is the index of {self._former}, whose pictures are not in"
                f" {places[0].path}. Give this folder its own index with `path=`, or replace that"
                " one with `rebuild=True`. To search both, name both folders."
            )
        for entry in self._left:
            place = _Place(self._former.paths[entry.label], entry, holds={entry.label: ""})
            place.listing = self._listed(place.path)
            taken = any(_within(place.path, other.path) for other in places if other.listing)
            if taken or self._is_replaced(entry, place):
                place.listing = None
            places.append(place)
        if not (request.drop or any(place.listing for place in places)):
            self._lister(places[0].path)  # says why
        order = {entry.label: number for number, entry in enumerate(had)}
        return sorted(places, key=lambda p: min(map(order.__getitem__, p.holds), default=len(had)))

    def _named(self) -> list[Path]:
        """Return the folders to look at, of which none lies in another."""
        known = [self._former.paths[entry.label] for entry in self._left]
        named = list(self._request.folders) or known
        # An index of one folder follows its pictures to wherever one other folder has them.
        rivals = named if len(named) == len(known) == 1 else [*known, *named]
        outermost = {}
        for path in named:
            outer = min((p for p in rivals if _within(path, p)), key=lambda p: len(p.parts))
            if len(outer.parts) < len(path.parts):
                self.notes.append(f"{path} lies in {outer}, and is indexed as part of that.")
            outermost[outer] = True
        return list(outermost)

    def _stay(self, place: _Place) -> None:
        """Give a place the folder that was there, unless other pictures are there now."""
        place.listing = self._listed(place.path)
        for entry in self._there(place):
            if place.listing and not self._is_replaced(entry, place):
                self._claim(place, entry)
                return

    def _there(self, place: _Place) -> list[FolderEntry]:
        return [entry for entry in self._left if Path(entry.path) == place.path]

    def _take_in(self, place: _Place) -> None:
        if len(self._shown.folders) > 1 or len(self._request.folders) > 1:
            for entry in list(self._left):
                path = self._former.paths[entry.label]
                if place.listing and place.path in path.parents:
                    place.holds[entry.label] = path.relative_to(place.path).as_posix()
                    self._left.remove(entry)

    def _move(self, place: _Place, anchored: bool) -> None:
        """Give a place a folder whose files it has. Beside others, a mere copy is one more."""

        def remains(entry: FolderEntry) -> bool:
            path = self._former.paths[entry.label]
            if path == place.path or not self._listed(path):
                return False
            return self._census(entry.label, path).is_same_collection()

        def unlikeliness(entry: FolderEntry) -> tuple[bool, ...]:
            path = self._former.paths[entry.label]
            return path != place.path, remains(entry), path.name != place.path.name

        others = [entry for entry in self._left if Path(entry.path) != place.path]
        for entry in sorted(others, key=unlikeliness) if len(others) > 1 else others:
            if anchored and remains(entry):
                continue
            if self._census(entry.label, place.path).is_same_collection():
                if entry.label:
                    self.notes.append(f"{entry.label} has moved from {entry.path} to {place.path}.")
                self._claim(place, entry)
                return

    def _keep(self, place: _Place, entry: FolderEntry) -> None:
        """Give a place its folder, which is found nowhere: it is away, or has been replaced."""
        request, place.replaced = self._request, bool(place.listing)
        if place.replaced and not (request.prune or request.rebuild):
            raise LookalikeError(
                f"{place.path} holds other pictures than those in {request.root}, as if another"
                " drive were mounted there, so nothing was changed. Connect the right drive, give"
                " this one its own index with `path=`, or let the old pictures go with"
                " `prune=True`."
            )
        self._claim(place, entry)

    def _claim(self, place: _Place, entry: FolderEntry) -> None:
        place.was, place.holds[entry.label] = entry, ""
        self._left.remove(entry)

    def _listed(self, path: Path) -> Listing | None:
        with suppress(LookalikeError):
            return self._lister(path)
        return None

    def _is_replaced(self, entry: FolderEntry, place: _Place) -> bool:
        if not place.listing:
            return False
        elsewhere = Path(entry.path) == place.path
        elsewhere &= entry.inode not in (None, place.path.stat().st_ino)
        return self._census(entry.label, place.path).is_replaced(elsewhere)

    @cached_property
    def _pages(self) -> Pages:
        return indexed_pages(self._request.root, self._shown)

    def _take_census(self, label: str, path: Path) -> Census:
        """Set one of the index's folders beside the files that some folder has."""
        pages, away = self._renamed({label: ""})
        return Census(self._request.root, pages, away, Folders(path), self._lister(path).files)

    def _renamed(self, prefixes: dict[str, str]) -> tuple[Pages, dict[str, int]]:
        """Return the indexed pages, and those that were away, under other names."""
        if prefixes == {"": ""}:
            return self._pages, self._shown.away
        pages = {
            file._replace(name=name): where
            for file, where in self._pages.items()
            if (name := self._name(file.name, prefixes)) is not None
        }
        away = {self._name(name, prefixes): count for name, count in self._shown.away.items()}
        return pages, {name: count for name, count in away.items() if name is not None}

    def _name(self, name: str, prefixes: dict[str, str]) -> str | None:
        label, inside = self._former.split(name)
        return labelled(prefixes[label], inside) if label in prefixes else None

    def _entry(self, label: str, place: _Place) -> FolderEntry:
        if place.was and not place.listing:
            return replace(place.was, label=label)
        return FolderEntry.of(label, place.path, self._request.root)

    def absences(self) -> dict[str, int]:
        """Return the pages to keep, by the folder that has lost them."""
        request, first = self._request, self._places[0]
        if not self._prefixes:
            return {}
        if self._prefixes == {"": ""} and first.listing:
            census = self._census("", first.path)
        else:
            pages, away = self._renamed(self._prefixes)
            census = Census(request.root, pages, away, self.folders, self.listing.files)
        pruned = {
            label
            for label, each in self._by_label.items()
            if each.replaced or (request.prune and each.listing and self._is_named(each.path))
        }
        found = {} if pruned == self._by_label.keys() else census.away(self.listing.unreachable)
        kept = {name: n for name, n in found.items() if self.folders.split(name)[0] not in pruned}
        if request.rebuild and kept:
            remedy = "`drop=` for it" if min(kept) in self.away else "`prune=True` too"
            raise LookalikeError(
                f"The pictures in {self.folders / min(kept)} have gone, and starting afresh would"
                " lose them. If they are on a drive, check that it is mounted. If you deleted"
                f" them, give {remedy}."
            )
        return kept

    def _is_named(self, path: Path) -> bool:
        named = self._request.folders
        return not named or any(_within(each, path) for each in named)

    @property
    def away(self) -> list[str]:
        """The labels of the folders that are not there."""
        return [label for label, each in self._by_label.items() if not each.listing]

    def relabel(self, shown: Manifest) -> Manifest:
        """Return the manifest with these folders' names, and without the pages of any dropped.

        Only lists of files are written, so a folder that is away takes its new name too.
        """
        same = {entry.label: entry.label for entry in shown.folders}
        if self._prefixes in ({}, same) and not self._request.drop:
            return shown
        root, segments = self._request.root, []
        for segment in shown.segments:
            try:
                before = FileList(root / segment.files).versions()
            except DamageError:  # the writer mends it
                segments.append(segment)
                continue
            rows = [
                (file._replace(name=name), picture)
                for file, picture in before
                if (name := self._name(file.name, self._prefixes))
            ]
            if rows == before:
                segments.append(segment)
            elif rows:
                files = write_file_list(root, rows)
                dead = {*segment.dead, *(at for _, at in before)} - {at for _, at in rows}
                segments.append(replace(segment, files=files, pages=len(rows), dead=sorted(dead)))
        away = self._renamed(self._prefixes)[1]
        return replace(shown, folders=self.entries, segments=segments, away=away)


def _within(path: Path, folder: Path) -> bool:
    """Whether a path is a folder or lies in it, under any of the names that it may have."""
    if path.is_relative_to(folder):
        return True
    with suppress(OSError):
        return any(os.path.samefile(each, folder) for each in (path, *path.parents))  # noqa: PTH121
    return False


def _labels(places: Sequence[_Place]) -> list[str]:
    """Return a label for each folder: the one that it has, or else its name, told from others'."""
    if len(places) == 1:
        return [""]
    labels = [place.was.label if place.was else "" for place in places]
    new = {
        at: list(_spellings(p.path, len(places))) for at, p in enumerate(places) if not labels[at]
    }
    for number, own in new.items():
        shared = (
            each for at, other in new.items() if at != number for each in other[: -len(places)]
        )
        taken = set(map(_folded, [*labels, *shared]))
        labels[number] = next(each for each in own if _folded(each) not in taken)
    return labels


def _spellings(path: Path, numbers: int) -> Iterator[str]:
    """Yield 'Scans', then 'Drive-Scans' and so on up the path, and lastly 'Scans-1', 'Scans-2'."""
    *above, name = [portable(part.strip(":/\\") or "root") for part in path.parts]
    yield name
    yield from (f"{part}-{name}" for part in reversed(above))
    yield from (f"{name}-{number}" for number in range(1, numbers + 1))


def _folded(label: str) -> str:
    return composed(label).casefold()
