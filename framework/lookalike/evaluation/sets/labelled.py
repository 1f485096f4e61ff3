"""A labelled set, whichever tool wrote it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lookalike.core.boxes import Box
from lookalike.core.queries import Query
from lookalike.pictures.identity import digest_of


def picture_name(image: str, page: int) -> str:
    """Return a name for one page of a file: `scan.pdf`, then `scan.pdf#2`."""
    return image if page == 1 else f"{image}#{page}"


class LabelledBox(NamedTuple):
    """One object."""

    image: str
    """Relative to the set's `folder`, like `Hit.image` from an index of that folder."""
    box: Box
    label: str
    difficult: bool = False
    """Finding it is neither right nor wrong."""
    page: int = 1


class Frame(NamedTuple):
    """The size that a picture had when its boxes were drawn."""

    image: str
    page: int
    size: tuple[float, float]
    source: Path
    """The annotation that says so."""

    @classmethod
    def declared(
        cls, image: str, page: int, width: Any, height: Any, source: Path
    ) -> list["Frame"]:
        """Return the frame, or none: tools leave out a size that they do not know, or write 0."""
        with suppress(TypeError, ValueError):
            if min(size := (float(width), float(height))) > 0:
                return [cls(image, page, size, source)]
        return []


@dataclass(frozen=True)
class LabelledQuery:
    """A query, and what it should find."""

    query: Query
    label: str
    image: str | None = None
    """The file of the set that it is cut from, if it is."""
    relevant: frozenset[str] = frozenset()
    """In a set without boxes, the pictures that show it well."""
    junk: frozenset[str] = frozenset()
    """Those that barely show it."""

    @property
    def picture(self) -> str | None:
        """The `picture_name` of what it is cut from, if that is in the set."""
        return self.image and picture_name(self.image, self.query.positives[0].page)


@dataclass(frozen=True, repr=False)
class LabelledSet:
    """The pictures of one split, and the truth about them."""

    path: Path
    layout: str
    """objects, voc, coco, yolo or oxford."""
    folder: Path
    """Where the pictures are. It may hold those of other splits too."""
    images: tuple[str, ...]
    """The files that are there, relative to `folder`."""
    boxes: tuple[LabelledBox, ...] = ()
    queries: tuple[LabelledQuery, ...] = ()
    """The set's own, if it has any."""
    split: str | None = None
    splits: tuple[str, ...] = ()
    """All that `read_set` can be asked for."""
    gaps: tuple[str, ...] = ()
    """A line on each way in which the set is partial. Show them beside any figure."""
    tags: tuple[tuple[str, str], ...] = ()
    """In a set without boxes, each picture that shows a label well, and that label."""
    frames: tuple[Frame, ...] = ()
    """For the pictures with boxes whose annotation gives a size."""
    pages: Mapping[str, Iterable[int]] = field(default_factory=dict)
    """By file, its pages that are in the set. By default that is the first."""

    @cached_property
    def pictures(self) -> dict[str, tuple[str, int]]:
        """The file and page of each picture, by `picture_name`."""
        return {
            picture_name(image, page): (image, page)
            for image in self.images
            for page in self.pages.get(image, [1])
        }

    def shown(self) -> dict[str, set[str]]:
        """Return the labels in each file that has any."""
        labels = defaultdict(set)
        for image, label in (*self.tags, *((each.image, each.label) for each in self.boxes)):
            labels[image].add(label)
        return dict(labels)

    def copies(self, paths: Iterable[Path]) -> dict[Path, set[str]]:
        """Return, for each of some files, the set's that are the same byte for byte."""
        sizes = {path: path.stat().st_size for path in paths}
        wanted, same = set(sizes.values()), defaultdict(set)
        for image in self.images:
            with suppress(OSError):  # an unreadable picture is reported when it is indexed
                if (self.folder / image).stat().st_size in wanted:
                    same[digest_of(self.folder / image)].add(image)
        found = {path: set[str]() for path in sizes}
        for path in sizes:
            with suppress(OSError):
                found[path] = same[digest_of(path)]
        return found

    @property
    def labels(self) -> list[str]:
        """The classes, sorted."""
        return sorted({each.label for each in self.boxes} | {each.label for each in self.queries})

    def __repr__(self) -> str:
        return (
            f"<{'partial ' if self.gaps else ''}{self.layout} set {str(self.path)!r}:"
            f" {len(self.pictures)} pictures, {len(self.boxes)} boxes, {len(self.queries)} queries>"
        )


def shortfall(
    missing: Iterable[str], total: int, things: str, fault: str = "are missing"
) -> tuple[str, ...]:
    """Return a line for `LabelledSet.gaps`, or none if nothing is missing."""
    names = sorted(missing)
    line = f"{len(names):,} of {total:,} {things} {fault}"
    return (f"{line}, such as {names[0]}.",) if names else ()
