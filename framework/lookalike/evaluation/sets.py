"""A labelled set, whichever tool wrote it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.queries import Query
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import list_files, plain_cause


class NoPicturesError(LookalikeError):
    """A split has annotations, and none of its pictures."""


class LabelledBox(NamedTuple):
    """One object."""

    image: str
    """Relative to the set's `folder`, like `Hit.image` from an index of that folder."""
    box: Box
    label: str
    difficult: bool = False
    """Finding it is neither right nor wrong."""


class Frame(NamedTuple):
    """The size that a picture had when its boxes were drawn."""

    image: str
    size: tuple[float, float]
    source: Path
    """The annotation that says so."""

    @classmethod
    def declared(cls, image: str, width: Any, height: Any, source: Path) -> list["Frame"]:
        """Return the frame, or none: tools leave out a size that they do not know, or write 0."""
        with suppress(TypeError, ValueError):
            if min(size := (float(width), float(height))) > 0:
                return [cls(image, size, source)]
        return []


@dataclass(frozen=True)
class LabelledQuery:
    """A query, and what it should find."""

    query: Query
    label: str
    image: str | None = None
    """The picture of the set that it is cut from, if it is."""
    relevant: frozenset[str] = frozenset()
    """In a set without boxes, the pictures that show it well."""
    junk: frozenset[str] = frozenset()
    """Those that barely show it."""


@dataclass(frozen=True, repr=False)
class LabelledSet:
    """The pictures of one split, and the truth about them."""

    path: Path
    layout: str
    """objects, voc, coco or oxford."""
    folder: Path
    """Where the pictures are. It may hold those of other splits too."""
    images: tuple[str, ...]
    """The pictures that are there, relative to `folder`."""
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

    def shown(self) -> dict[str, set[str]]:
        """Return the labels in each picture that has any."""
        labels = defaultdict(set)
        for image, label in (*self.tags, *((each.image, each.label) for each in self.boxes)):
            labels[image].add(label)
        return dict(labels)

    def copies(self, paths: Iterable[Path]) -> dict[Path, set[str]]:
        """Return, for each of some files, the set's pictures that are the same byte for byte."""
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
            f" {len(self.images)} pictures, {len(self.boxes)} boxes, {len(self.queries)} queries>"
        )


class Finder:
    """Finds a picture from the way an annotation or a result names it.

    Tools write the path that they saw, with either slash, or only a stem. The longest ending
    that the name shares with a picture's path decides, and it must single that picture out.
    """

    def __init__(self, images: Iterable[str]) -> None:
        self.images = tuple(images)
        self._whole = {_parts(image): image for image in self.images}
        self._endings: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for parts, image in self._whole.items():
            for last in {parts[-1], PurePosixPath(parts[-1]).stem}:
                for start in range(len(parts)):
                    self._endings[(*parts[start:-1], last)].append(image)

    @classmethod
    def of(cls, folder: Path) -> "Finder":
        """Return a finder of the pictures under a folder."""
        return cls(file.name for file in list_files(folder).files)

    def __call__(self, name: str) -> str | None:
        """Return the picture meant, or None if it is not there."""
        parts = _parts(name)
        for start in range(len(parts)):
            ending = parts[start:]
            if ending in self._whole:
                return self._whole[ending]
            found = self._endings.get(ending, [])
            if len(found) > 1:
                raise LookalikeError(
                    f"{name!r} could be {found[0]} or {found[1]}. Give its folder and suffix."
                )
            # `a/1.jpg` is not `b/1.jpg`, though either may be called `1.jpg`.
            if found and (start == 0 or len(_parts(found[0])) == len(ending)):
                return found[0]
        return None


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/")).parts


@contextmanager
def blaming(file: Path, where: str = "") -> Iterator[None]:
    """Name the file in whatever goes wrong while an annotation is read."""
    try:
        yield
    except OSError as error:
        raise LookalikeError(f"Cannot read {file}: {plain_cause(error)}. Check the set.") from None
    except (LookalikeError, LookupError, SyntaxError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise LookalikeError(f"Malformed annotation in {file}{where}: {cause}.") from None


def flag(text: object) -> bool:
    """Return a `difficult` or `iscrowd` value. Nothing means no."""
    word = "" if text is None else str(text).strip().lower()
    if word not in ("", "0", "0.0", "false", "unspecified", "1", "1.0", "true"):
        raise ValueError(f"a flag is 0 or 1; got {text!r}")
    return word in ("1", "1.0", "true")


def label_of(text: object) -> str:
    """Return a class's name, however its accents are encoded. Letter case tells classes apart."""
    label = "" if text is None else unicodedata.normalize("NFC", str(text)).strip()
    if not label:
        raise ValueError("a label is empty")
    return label


def shortfall(
    missing: Iterable[str], total: int, things: str, fault: str = "are missing"
) -> tuple[str, ...]:
    """Return a line for `LabelledSet.gaps`, or none if nothing is missing."""
    names = sorted(missing)
    line = f"{len(names):,} of {total:,} {things} {fault}"
    return (f"{line}, such as {names[0]}.",) if names else ()


def choose_split(path: Path, files: Mapping[str, Path], wanted: str | None) -> str:
    """Return the split asked for, or else the only one, or the one that is usual to test on."""
    usual = (name for start in ("test", "val") for name in sorted(files) if name.startswith(start))
    split = wanted or (next(iter(files)) if len(files) == 1 else next(usual, None))
    if split is None or split not in files:
        problem = f"has no split {wanted!r}" if wanted else "has several splits"
        raise LookalikeError(f"{path} {problem}. Choose from {', '.join(sorted(files))}.")
    return split


def picture_folder(images: Path | None, split: str | None, usual: Iterable[Path]) -> Path:
    """Return the folder given, or the first usual one; or its sub-folder named for the split."""
    folders = [images] if images else list(usual)
    for folder in folders:
        if folder.is_dir():
            return (folder / split if split and (folder / split).is_dir() else folder).resolve()
    raise LookalikeError(f"There is no folder {folders[0]}. Name the pictures' with --images.")


def require_pictures(found: Iterable[str], folder: Path, what: str) -> tuple[str, ...]:
    """Return the pictures, of which there must be some."""
    if images := tuple(found):
        return images
    raise NoPicturesError(
        f"None of the pictures of {what} is in {folder}. Name their folder with --images."
    )
