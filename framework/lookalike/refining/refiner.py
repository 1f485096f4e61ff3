"""What every second look has to work with."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from lookalike.core.arrays import Doubles, Flags, Floats, Table
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.view import View
from lookalike.search.background import Background
from lookalike.search.scanner import Scanner


class Candidates(NamedTuple):
    """Windows, best first."""

    windows: Table
    boxes: Doubles
    """(n, 4), in their pictures' pixels."""
    flips: Flags
    """Which must be mirrored to face like the view."""

    def head(self, count: int) -> "Candidates":
        """Return the first so many."""
        return Candidates(self.windows[:count], self.boxes[:count], self.flips[:count])


class Refiner(ABC):
    """Gives better boxes and scores to the windows of one view of a query."""

    windows_a_picture: ClassVar[int]
    """How many of a picture's windows it wants to see for each match."""

    def __init__(self, view: View, probes: Sequence[Probe], scanner: Scanner) -> None:
        self.probes = probes
        self.view, self.scope, self.threads = view, scanner.scope, scanner.threads
        self.traits = self.scope.snapshot.feature.traits
        self.background = Background(scanner, view.shape)
        cell = scanner.statistics.gaussian((1, 1))
        self.mean, self.variances = cell.mean[0, 0], np.diag(cell.matrix()).clip(1e-12)
        self._signs = None
        if self.traits.mirror:
            self._signs = np.sign(np.diag(self.scope.snapshot.codec.mirror(self.traits.mirror)))

    def flipped(self, windows: Floats) -> Floats:
        """Return the mirror images of (..., rows, columns, channels) windows."""
        assert self._signs is not None
        return windows[..., ::-1, :] * self._signs

    @staticmethod
    @abstractmethod
    def pictures(top: int) -> int:
        """Return how many pictures to look at again, in order to choose the `top` best."""

    @abstractmethod
    def learn(self, first: Candidates) -> None:
        """Study the query, and the scan's best windows in the whole collection."""

    @abstractmethod
    def refine(self, candidates: Candidates, apart: bool) -> tuple[Doubles, Doubles]:
        """Return new boxes and scores, which are minus infinity for windows to drop.

        apart : whether each box must stay near its own window
        """
