"""The Segmenter interface: a refiner that needs no query, and gives a box's object a mask."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from lookalike.core.arrays import Bytes, Floats, Table
from lookalike.core.boxes import Box
from lookalike.interfaces.refiner import Demand, Refiner


@dataclass(frozen=True)
class Segmenter(Refiner, ABC):
    """Works last, on the hits that a search returns, and on labelled boxes. It changes no score."""

    @property
    def is_installed(self) -> bool:
        """Whether what it runs on is there. This must be quick to tell."""
        return True

    @property
    def resolution(self) -> int:
        """How many pixels across it wants a view to be, at least."""
        return 512

    @abstractmethod
    def encode(self, pixels: Bytes) -> Any:
        """Return what `segment` needs of (rows, columns, 3) pixels. It is kept for other boxes."""

    @abstractmethod
    def segment(self, encoding: Any, box: Box, exact: bool) -> Floats:
        """Return a grid of any size over the view, which is above zero on the box's object.

        box : in shares of the view's width and height
        exact : whether the box is known to be right, and not only near
        """

    def refine(self, plan: Any, candidates: Table, apart: bool) -> Table:
        return candidates

    def demand(self, top: int) -> Demand:
        return Demand(top)
