"""The Matcher interface: rows of its own for each picture, in which a query is looked up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from lookalike.core.arrays import Arrays, Bytes, Ints, Table
from lookalike.core.boxes import Box
from lookalike.interfaces.plugin import Plugin
from lookalike.interfaces.searcher import Quota
from lookalike.pictures.reader import Picture
from lookalike.store.rows import Rows

_USUAL_PIXELS = 500_000


class Cutout(NamedTuple):
    """A positive example with some of its surroundings, facing like the query."""

    pixels: Bytes
    """(rows, columns, 3), never finer than the original."""
    box: Box
    """In these pixels."""


@dataclass(frozen=True)
class Matcher(Plugin, ABC):
    """Proposes poses without visiting every window. It is called from several threads at once."""

    kind: ClassVar[str] = "matcher"
    refinement: ClassVar[str] = "none"
    """The refiner that judges its proposals, together with all other candidates."""

    @abstractmethod
    def describe(self, picture: Picture, vocabulary: Arrays, min_size: int | None) -> Arrays:
        """Return named columns with equally many rows, perhaps none.

        A column `word` of integers from 0 makes the rows an inverted file.
        """

    @abstractmethod
    def plan(self, examples: Sequence[Cutout], vocabulary: Arrays) -> Any:
        """Return what `propose` gets for one query, or None if it has nothing to look up."""

    @abstractmethod
    def propose(self, plan: Any, rows: Rows, pictures: Ints, quota: Quota) -> Table:
        """Return `make_candidates` of the best poses in these pictures of a segment.

        A score is on the scale of a calibrated template's, and must not depend on other pictures.
        quota : the most poses wanted in one picture, and the most pictures
        """

    def fit(self, pictures: Iterator[Picture]) -> Arrays:
        """Return the vocabulary, which an index then keeps for good. It may read the sample."""
        return {}

    def scale(self, width: int, height: int, min_size: int | None = None) -> float:
        """Return the share of a picture's resolution that `describe` needs."""
        return math.sqrt(_USUAL_PIXELS / (width * height))

    @property
    def identity(self) -> str:
        """Text that changes whenever the same options and vocabulary would give other rows."""
        return "1"
