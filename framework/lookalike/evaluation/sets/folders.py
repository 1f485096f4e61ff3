"""Where a set's splits, annotations and pictures are."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from lookalike.core.errors import LookalikeError
from lookalike.evaluation.sets.fields import plain_text
from lookalike.pictures.listing import list_files

_PURPOSE = re.compile(r"(?<![a-z])(trainval|train|val|test)")


class NoPicturesError(LookalikeError):
    """A split has annotations, and none of its pictures."""

    def __init__(self, folder: Path, split: str | None) -> None:
        super().__init__(folder, split)

    def __str__(self) -> str:
        folder, split = self.args
        whose = f"the split {split!r}" if split else "the set"
        return f"No picture of {whose} is in {folder}. Name their folder with `images=`."


def matching(folder: Path, *patterns: str) -> Iterator[Path]:
    """Yield what lower-case globs match in any letter case, except for what is hidden."""
    for pattern in patterns:
        for path in folder.glob(re.sub("[a-z]", lambda at: f"[{at[0]}{at[0].upper()}]", pattern)):
            parts = path.parts[len(folder.parts) :]
            if not any(part.startswith((".", "__MACOSX")) for part in parts):
                yield path


def subfolders(folder: Path, *patterns: str) -> list[Path]:
    """Return the folders that match, those of the first pattern first."""
    return [path for each in patterns for path in sorted(matching(folder, each)) if path.is_dir()]


def purpose_of(split: str) -> str | None:
    """Return trainval, train, val or test for names such as `Train`, `valid` and `test2017`."""
    return found[1] if (found := _PURPOSE.search(split.lower())) else None


def split_folders(folder: Path) -> dict[str, Path]:
    """Return a folder's sub-folders by name, if each is named like a split."""
    inside = {each.name: each for each in subfolders(folder, "*")}
    return inside if all(map(purpose_of, inside)) else {}


def split_folder(folder: Path, split: str | None) -> Path | None:
    """Return the sub-folder that is named for a split, or else the only one of its purpose."""
    if split is None:
        return None
    inside, purpose = subfolders(folder, "*"), purpose_of(split)
    named = [each for each in inside if each.name.casefold() == split.casefold()]
    alike = named or [each for each in inside if purpose and purpose_of(each.name) == purpose]
    return alike[0] if len(alike) == 1 else None


def choose_split(path: Path, splits: Collection[str], wanted: str | None) -> str:
    """Return the split asked for, or else the only one, or the one that is usual to test on."""
    names = sorted(splits)
    usual = (name for purpose in ("test", "val") for name in names if purpose_of(name) == purpose)
    split = wanted or (names[0] if len(names) == 1 else next(usual, None))
    if split is None or split not in names:
        problem = f"has no split {wanted!r}" if wanted else "has several splits"
        raise LookalikeError(f"{path} {problem}. Choose from {', '.join(names)} with `split=`.")
    return split


class Finder:
    """Finds a picture from the way an annotation or a result names it.

    Tools write the path that they saw, with either slash, or only a stem. The longest ending
    that the name shares with a picture's path decides, and it must single that picture out.
    Letter case and the kind of space count only where they tell pictures apart.
    """

    def __init__(self, images: Iterable[str]) -> None:
        self.images = tuple(images)
        self._endings: dict[tuple[str, ...], list[tuple[tuple[str, ...], str]]] = defaultdict(list)
        for image in self.images:
            *folders, name = _parts(image)
            for last in {name, PurePosixPath(name).stem}:
                parts = (*folders, last)
                for start in range(len(parts)):
                    self._endings[_folded(parts[start:])].append((parts, image))

    def __call__(self, name: str) -> str | None:
        """Return the picture meant, or None if it is not there."""
        parts = _parts(name)
        for start in range(len(parts)):
            ending = parts[start:]
            alike = self._endings.get(_folded(ending), [])
            # `a/1.jpg` is not `b/1.jpg`, though either may be called `1.jpg`.
            alike = [each for each in alike if len(each[0]) == len(ending)] or alike * (not start)
            alike = [each for each in alike if each[0][-len(ending) :] == ending] or alike
            if len(alike) > 1:
                raise LookalikeError(
                    f"{name!r} could be {alike[0][1]} or {alike[1][1]}. Give its folder and suffix."
                )
            if alike:
                return alike[0][1]
        return None

    def page(self, place: tuple[str, int] | None) -> tuple[str, int] | None:
        """Return the picture that a file's name and a page mean, if that file is there."""
        return (image, place[1]) if place and (image := self(place[0])) else None

    def has_namesake(self, name: str) -> bool:
        """Whether a picture in any folder is called this."""
        return _folded(_parts(name)[-1:]) in self._endings

    def exactly(self, name: str) -> list[str]:
        """Return the pictures whose whole path, with or without its suffix, is this."""
        parts = _parts(name)
        return [image for own, image in self._endings.get(_folded(parts), []) if own == parts]


def spelt(name: str) -> str:
    """Return a path with forward slashes and composed accents, whichever system wrote it."""
    return unicodedata.normalize("NFC", name).replace("\\", "/")


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(spelt(name)).parts


def _folded(parts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(plain_text(part).casefold() for part in parts)


def picture_folder(
    images: Path | None, usual: list[Path], split: str | None = None, names: Collection[str] = ()
) -> tuple[Path, Finder]:
    """Return the folder given, or the first usual one that holds pictures, and their finder.

    names : those that annotations give. A folder that holds one comes first, and its sub-folder
        for the split takes its place unless one lies outside that.
    """
    listed = []
    for folder in filter(Path.is_dir, [images] if images else usual):
        if (find := Finder(file.name for file in list_files(folder).files)).images:
            listed.append((folder, find))
            if not names or any(find.has_namesake(name) for name in names):
                break
    else:
        if not listed:
            raise NoPicturesError(images or usual[0], split)
        folder, find = listed[0]
    if own := split_folder(folder, split):
        prefix = f"{own.name}/"
        if all(image.startswith(prefix) for name in names for image in find.exactly(name)):
            inside = (image for image in find.images if image.startswith(prefix))
            return own.resolve(), Finder(image.removeprefix(prefix) for image in inside)
    return folder.resolve(), find
