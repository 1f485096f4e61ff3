"""What VOC, COCO and YOLO have in common: annotations that each describe one picture."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from lookalike.core.errors import LookalikeError
from lookalike.evaluation.sets.folders import NoPicturesError
from lookalike.evaluation.sets.labelled import (
    Frame,
    LabelledBox,
    LabelledSet,
    picture_name,
    shortfall,
)
from lookalike.formats.spreadsheet import read_table
from lookalike.output.names import unescaped


def originals(root: Path, images: Path | None) -> dict[Path, tuple[str, int]]:
    """Return, by annotation, the file and page that one of our exports made it from.

    An export that lists contents has copies of its pictures, which serve unless others are given.
    """
    with suppress(LookalikeError):  # it is no export
        rows = read_table(root / "files.csv", ("file", "image", "page"), ("content",))
        return {
            root / unescaped(row.cells["file"]): (unescaped(row.cells["image"]), row.page())
            for row in rows
            if images or not row.cells["content"]
        }
    return {}


class Annotations:
    """Those of a split that have been read so far."""

    def __init__(self) -> None:
        self.boxes, self.frames = list[LabelledBox](), list[Frame]()
        self.missing = list[str]()
        """The names of the pictures that are annotated and not there."""
        self.unreadable = set[str]()
        self._names = defaultdict[str, dict[int, str]](dict)

    def claim(self, image: str, page: int, name: str) -> None:
        """Put a picture in the set. No annotation of another name may be for it too."""
        if (first := self._names[image].setdefault(page, name)) != name:
            picture = picture_name(image, page)
            raise ValueError(f"{first!r} and {name!r} are both for {picture}. Remove one")

    def include(self, images: Iterable[str]) -> None:
        """Put in the set those of some files that have no annotation, as showing nothing."""
        for image in images:
            if image not in self.unreadable:
                self._names.setdefault(image, {1: image})

    def as_set(
        self, path: Path, layout: str, folder: Path, split: str, splits: Collection[str]
    ) -> LabelledSet:
        """Return the set, without the pictures that are missing or were found unreadable."""
        if not self._names:
            raise NoPicturesError(folder, split)
        total = sum(map(len, self._names.values())) + len(self.missing) + len(self.unreadable)
        things = f"annotated pictures of {split!r}"
        return LabelledSet(
            path,
            layout,
            folder,
            tuple(self._names),
            tuple(self.boxes),
            split=split,
            splits=tuple(sorted(splits)),
            gaps=shortfall(self.missing, total, things)
            + shortfall(self.unreadable, total, things, "cannot be read"),
            frames=tuple(self.frames),
            pages={image: sorted(pages) for image, pages in self._names.items()},
        )
