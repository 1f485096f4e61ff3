"""The Refiner interface: from candidates to better ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lookalike.compute.threads import Item, Result
from lookalike.core.arrays import Floats, Shape, Table
from lookalike.core.boxes import Box
from lookalike.interfaces.background import Background
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Cutout
from lookalike.interfaces.plugin import Plugin
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.view import View
from lookalike.pictures.reader import Picture
from lookalike.store.codec import Codec
from lookalike.store.segment import Segment


class Demand(NamedTuple):
    """What a refiner wants to see of a scan."""

    pictures: int
    windows: int = 1
    """Of a picture, for each match. With more than one, they overlap."""


class Context(ABC):
    """One query, as one feature sees it, and the way to its candidates' cells and pixels."""

    top: int
    """How many pictures the search will return."""
    feature: Feature
    codec: Codec
    segments: Mapping[int, Segment]
    view: View
    """The query upright, at the usual size."""
    probes: Sequence[Probe]
    """Its templates. A candidate's `probe` is a position here, or -1 if no scan found it."""

    @property
    @abstractmethod
    def examples(self) -> Sequence[Cutout]:
        """The pixels of the query's first few positive examples."""

    @abstractmethod
    def background(self, shape: Shape) -> Background:
        """Return the collection as windows of a shape."""

    @abstractmethod
    def cut(self, windows: Table, shape: Shape) -> Floats:
        """Return the stored (n, rows, columns, channels) at windows, or at a scan's candidates."""

    @abstractmethod
    def cells(self, candidates: Table) -> Floats:
        """Return the stored cells in any candidates' boxes, like `view.positives()`.

        They are mirrored back where the feature can, but not turned.
        """

    @abstractmethod
    def pixels(self, candidate: np.void, region: Box, scale: float = 1) -> Picture | None:
        """Return at least a region of a candidate's picture, or None if that is not at hand.

        scale : the share of the original's resolution that is wanted. A large picture's preview
            may have less.
        """

    @abstractmethod
    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return each item's result, worked out on the search's threads."""


@dataclass(frozen=True)
class Refiner(Plugin, ABC):
    """Gives candidates better boxes, poses and scores. Refiners chain."""

    kind: ClassVar[str] = "refiner"
    reads_windows: ClassVar[bool] = False
    """Whether it needs each candidate's window, and so sees only one feature's scan at a time."""

    @abstractmethod
    def refine(self, plan: Any, candidates: Table, apart: bool) -> Table:
        """Return some or all of the candidates, which are its own to change, in any order.

        It is first called with the best of the whole collection, which come best first.
        apart : whether these are further matches in a picture, which must not merge into one
        """

    def plan(self, context: Context) -> Any:
        """Return what `refine` gets for one query: the context, or something made from it once."""
        return context

    def demand(self, top: int) -> Demand:
        """Return how much to look at again, in order to choose the `top` best pictures."""
        return Demand(2 * top + 40)
