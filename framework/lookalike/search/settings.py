"""The choices that shape a search."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypedDict

from lookalike.core.errors import LookalikeError
from lookalike.interfaces.model import Model
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.searcher import Searcher

MOST_PER_IMAGE = 1000
MOST_ANGLES = 360
BACKGROUNDS = ("auto", "generic", "collection", "full")

Patterns = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Options(TypedDict, total=False):
    """The keyword arguments of `Index.search`. `Settings` has their meanings and defaults."""

    top: int
    per_image: int | Literal["all"]
    min_score: float | None
    weak: bool
    model: str | Model
    searcher: str | Searcher
    background: str
    mirror: bool
    angles: Sequence[float]
    include: Patterns
    exclude: Patterns
    where: str | Sequence[str]
    sort: str | Sequence[str]
    exclude_own: bool
    fold_duplicates: bool
    refine: bool
    using: str | Sequence[str]
    refiners: Sequence[str | Refiner] | None
    negatives_exclude: Patterns


@dataclass(frozen=True)
class Settings:
    """Checked options."""

    top: int = 20
    """How many pictures to return."""
    per_image: int | Literal["all"] = 1
    """How many separate matches in each. 'all' means those that chance does not explain."""
    min_score: float | None = None
    weak: bool = False
    """Whether the best match of each next picture follows, if fewer than `top` pass the cut."""
    model: str | Model = "whitening"
    searcher: str | Searcher = "cascade"
    background: str = "auto"
    """'auto' is the collection's own statistics if it has them, and otherwise the generic ones."""
    mirror: bool = True
    """Whether to look for the mirror image too."""
    angles: Sequence[float] = (0.0,)
    """The turns to look for, in degrees anticlockwise."""
    include: Patterns = ()
    """Globs, or folders, of which a file's path must match one."""
    exclude: Patterns = ()
    where: Sequence[str] = ()
    """Conditions on catalogue data, such as 'date=1850..1870'."""
    sort: Sequence[str] = ()
    """Columns of catalogue data to list the best hits by, such as 'shelfmark' or '-date'."""
    exclude_own: bool = False
    """Whether to leave out the pictures that the query's examples are in."""
    fold_duplicates: bool = False
    """Whether files of one picture, identical or saved again, give one hit."""
    refine: bool = True
    """Whether the best windows are refined, where the model allows. If not, only scans are used."""
    using: Sequence[str] = ()
    """The features and matchers to search with: by default, all that the index holds."""
    refiners: Sequence[str | Refiner] | None = None
    """In order. By default, those that the features and matchers ask for."""
    negatives_exclude: Patterns = ()
    """Paths or globs that models must not draw negative windows from."""

    def __post_init__(self) -> None:
        if not (isinstance(self.top, Integral) and self.top >= 1):
            raise LookalikeError(f"`top=` is a whole number, at least 1; got {self.top!r}.")
        counted = isinstance(self.per_image, Integral) and 1 <= self.per_image <= MOST_PER_IMAGE
        if self.per_image != "all" and not counted:
            raise LookalikeError(
                f"`per_image=` is 'all' or 1 to {MOST_PER_IMAGE}; got {self.per_image!r}."
            )
        if self.min_score is not None and not _is_number(self.min_score):
            raise LookalikeError(f"`min_score=` is a finite number; got {self.min_score!r}.")
        if self.background not in BACKGROUNDS:
            raise LookalikeError(
                f"`background=` is one of {', '.join(BACKGROUNDS)}; got {self.background!r}."
            )
        angles = list(self.angles) if isinstance(self.angles, Iterable) else []
        if not 1 <= len(angles) <= MOST_ANGLES or not all(map(_is_number, angles)):
            raise LookalikeError(f"Give a list of 1 to {MOST_ANGLES} finite angles, in degrees.")
        if not self.refine and self.refiners:
            raise LookalikeError("Give `refiners=` or `refine=False`, and not both.")
        # Any iterable may be given, and a generator can be read only once.
        names = [name.strip() for each in as_list(self.using) for name in each.split(",")]
        lists: dict[str, list[Any]] = {
            key: as_list(getattr(self, key)) for key in ("include", "exclude", "negatives_exclude")
        }
        for key in ("where", "sort"):
            given = getattr(self, key)
            several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
            lists[key] = list(given) if several else [given]
            if not all(isinstance(each, str) for each in lists[key]):
                raise LookalikeError(f"`{key}=` is text, or a list of texts; got {given!r}.")
        lists |= {"angles": angles, "using": names}
        if self.refiners is not None:
            one = isinstance(self.refiners, str | Refiner)
            lists["refiners"] = [self.refiners] if one else list(self.refiners)
        for key, values in lists.items():
            object.__setattr__(self, key, values)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def as_list(patterns: Patterns) -> list[str]:
    """Return one pattern, or several, as a list."""
    several = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    return [os.fspath(pattern) for pattern in several]
