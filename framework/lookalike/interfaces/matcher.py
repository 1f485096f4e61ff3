"""The Matcher interface: rows of its own for each picture, in which a query is looked up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lookalike.core.arrays import Arrays, Bytes, Doubles, Floats, Ints, Table
from lookalike.core.boxes import Box
from lookalike.interfaces.plugin import Plugin
from lookalike.interfaces.searcher import Quota
from lookalike.pictures.reader import Picture
from lookalike.store.postings import Lists, Postings, Visit
from lookalike.store.rows import Rows

_USUAL_PIXELS = 500_000
_CUTOUTS = 4


class Cutout(NamedTuple):
    """A positive example with some of its surroundings, facing like the query."""

    pixels: Bytes
    """(rows, columns, 3), never finer than the original."""
    box: Box
    """In these pixels."""


class Stored(NamedTuple):
    """A box in an indexed picture."""

    rows: Arrays
    """What `Matcher.describe` gave for the picture."""
    box: Box
    """In shares of its width and height."""


class Specimen(NamedTuple):
    """An example. Nothing is read until it is asked for."""

    cutout: Callable[[], Cutout]
    stored: Callable[[], Stored | None]
    """It gives None unless the example's picture is in the index."""


class Brief(NamedTuple):
    """All that a query holds."""

    positives: Sequence[Specimen]
    negatives: Sequence[Specimen] = ()
    text: str = ""

    def cutouts(self) -> list[Cutout]:
        """Return the first few positive examples."""
        return [each.cutout() for each in self.positives[:_CUTOUTS]]


@dataclass(frozen=True)
class Matcher(Plugin, ABC):
    """Proposes poses without visiting every window. It is called from several threads at once."""

    kind: ClassVar[str] = "matcher"
    refinement: ClassVar[str] = "none"
    """The refiner that judges its proposals, together with all other candidates."""
    finds_kinds: ClassVar[bool] = False
    """Whether it proposes things of the query's kind, and not copies. Its scores are then the
    log-odds of being right."""
    reads_words: ClassVar[bool] = False
    """Whether `interpret` takes `Brief.text`. It needs `finds_kinds`."""
    shortlist: ClassVar[int] = 0
    """With `post` and `visit`: the least number of pictures that `propose` is asked about. In a
    larger collection, they are those with the most votes in the inverted files."""

    @abstractmethod
    def describe(self, picture: Picture, vocabulary: Arrays, min_size: int | None) -> Arrays:
        """Return named columns with equally many rows, perhaps none."""

    @abstractmethod
    def plan(self, examples: Sequence[Cutout], vocabulary: Arrays) -> Any:
        """Return what `propose` gets for one query, or None if it has nothing to look up."""

    @abstractmethod
    def propose(self, plan: Any, rows: Rows, pictures: Ints, quota: Quota) -> Table:
        """Return `make_candidates` of the best poses in these pictures of the rows.

        A score is on the scale of a calibrated template's, and must not depend on other pictures.
        quota : the most poses wanted in one picture, and the most pictures
        """

    def interpret(self, brief: Brief, vocabulary: Arrays) -> Any:
        """As `plan`, which it calls, for a matcher that needs words, negatives or stored rows."""
        return self.plan(brief.cutouts(), vocabulary)

    def expand(self, plan: Any, hits: Sequence[Stored], weights: Doubles) -> Any:
        """Return a plan that has learnt from the best hits, or None if there is no better one.

        It is called only with `finds_kinds`. An example would weigh 1.
        """
        return None

    def post(self, rows: Rows, vocabulary: Arrays) -> Postings | None:
        """Return a posting for each row, or None if this vocabulary allows no inverted file."""
        return None

    def visit(self, plan: Any, postings: int) -> Visit:
        """Return the lists that a query reads, in an index that has so many postings in all."""
        raise NotImplementedError(f"The matcher {self.name!r} has `post`, so it needs `visit`.")

    def vote(self, visit: Visit, lists: Lists) -> Floats:
        """Return a vote for each picture of an inverted file, from its own postings alone.

        Those with none above 0 are passed over. By default, each posting that is read counts 1.
        """
        read = [lists.pictures[start:stop] for start, stop in zip(*lists[:2], strict=True)]
        pictures = np.concatenate([lists.pictures[:0], *read])
        return np.bincount(pictures, minlength=lists.picture_count).astype(np.float32)

    def correspond(self, segments: Iterable[tuple[Rows, Ints]], part: int, parts: int) -> Table:
        """Return `make_correspondences` of rows that look alike in different pictures.

        Discovery uses the first matcher that overrides it. Its work should be bounded for each row.
        segments : each one's rows, and by picture a number in a random order, or -1 to leave it out
        part : from 0. All parts' results, end to end, must be the same for any number of `parts`.
        """
        raise NotImplementedError(f"The matcher {self.name!r} finds no correspondences.")

    @property
    def corresponds(self) -> bool:
        """Whether it overrides `correspond`."""
        return type(self).correspond is not Matcher.correspond

    def fit(self, pictures: Iterator[Picture]) -> Arrays:
        """Return the vocabulary, which an index then keeps for good. It may read the sample."""
        return {}

    def scale(self, width: int, height: int, min_size: int | None = None) -> float:
        """Return the share of a picture's resolution that `describe` needs."""
        return math.sqrt(_USUAL_PIXELS / (width * height))

    @property
    def identity(self) -> str:
        """Text that changes whenever the same options and vocabulary would give other rows or
        postings."""
        return "1"
