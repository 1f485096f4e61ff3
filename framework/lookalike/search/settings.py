"""The choices that shape a search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypedDict

from lookalike.errors import LookalikeError
from lookalike.model import Model
from lookalike.searcher import Searcher

MOST_PER_IMAGE = 1000
MOST_ANGLES = 360
BACKGROUNDS = ("auto", "generic", "collection", "full")


class Options(TypedDict, total=False):
    """The keyword arguments of `Index.search`. `Settings` has their meanings and defaults."""

    top: int
    per_image: int | Literal["all"]
    min_score: float | None
    model: str | Model
    searcher: str | Searcher
    background: str
    mirror: bool
    angles: Sequence[float]
    include: str | Sequence[str]
    exclude: str | Sequence[str]
    exclude_own: bool
    fold_duplicates: bool
    refine: bool
    negatives_exclude: str | Sequence[str]


@dataclass(frozen=True)
class Settings:
    """Checked options."""

    top: int = 20
    """How many pictures to return."""
    per_image: int | Literal["all"] = 1
    """How many separate matches in each. 'all' means those that chance does not explain."""
    min_score: float | None = None
    model: str | Model = "whitening"
    searcher: str | Searcher = "cascade"
    background: str = "auto"
    """'auto' is the collection's own statistics if it has them, and otherwise the generic ones."""
    mirror: bool = True
    """Whether to look for the mirror image too."""
    angles: Sequence[float] = (0.0,)
    """The turns to look for, in degrees anticlockwise."""
    include: str | Sequence[str] = ()
    """Globs, or folders, of which a file's path must match one."""
    exclude: str | Sequence[str] = ()
    exclude_own: bool = False
    """Whether to leave out the pictures that the query's examples are in."""
    fold_duplicates: bool = False
    """Whether identical files give one hit."""
    refine: bool = True
    """Whether the best windows get a second look, where the feature and model allow one."""
    negatives_exclude: str | Sequence[str] = ()
    """Paths or globs that models must not draw negative windows from."""

    def __post_init__(self) -> None:
        if self.top < 1:
            raise LookalikeError(f"--top is at least 1; got {self.top}.")
        if self.per_image != "all" and self.per_image not in range(1, MOST_PER_IMAGE + 1):
            raise LookalikeError(
                f"--per-image is 'all' or 1 to {MOST_PER_IMAGE}; got {self.per_image!r}."
            )
        if self.min_score is not None and math.isnan(self.min_score):
            raise LookalikeError("--min-score is a number; got nan.")
        if self.background not in BACKGROUNDS:
            raise LookalikeError(
                f"--background is one of {', '.join(BACKGROUNDS)}; got {self.background!r}."
            )
        if not 1 <= len(self.angles) <= MOST_ANGLES or not all(map(math.isfinite, self.angles)):
            raise LookalikeError(f"Give 1 to {MOST_ANGLES} finite angles; got {len(self.angles)}.")


def as_list(patterns: str | Sequence[str]) -> list[str]:
    """Return one pattern, or several, as a list."""
    return [patterns] if isinstance(patterns, str) else list(patterns)
