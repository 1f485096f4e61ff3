"""What the refiners of a scan's windows share: a study of each way that the query faces."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lookalike import Context, Doubles, Flags, Floats, Table, View

Facing = tuple[float, bool]
"""An angle, and whether the query is mirrored first."""


class Study(ABC):
    """Learns from the first candidates that face one way, and holds later ones to that standard."""

    def __init__(self, context: Context, view: View) -> None:
        self.context, self.view, self.traits = context, view, context.feature.traits
        cell = context.background((1, 1)).gaussian
        self.mean, self.variances = cell.mean[0, 0], np.diag(cell.matrix()).clip(1e-12)
        order = self.traits.mirror
        self._signs = np.sign(np.diag(context.codec.mirror(order))) if order else 1

    def flips(self, candidates: Table) -> Flags:
        """Return which candidates' cells must be mirrored to face like the view."""
        return np.asarray(candidates["mirrored"] != self.view.mirrored)

    def flipped(self, windows: Floats) -> Floats:
        """Return the mirror images of (..., rows, columns, channels) windows."""
        return np.asarray(windows[..., ::-1, :] * self._signs)

    @abstractmethod
    def learn(self, first: Table) -> None:
        """Study the query, and the scan's best windows in the whole collection."""

    @abstractmethod
    def judge(self, candidates: Table) -> tuple[Doubles, Doubles]:
        """Return new boxes and scores, which are minus infinity for candidates to drop."""


class SecondLook:
    """Hands each candidate to the study of the view that it resembles, mirrored if that serves."""

    def __init__(self, context: Context, study: Callable[[Context, View], Study]) -> None:
        self._context, self._study, self._studies = context, study, dict[Facing, Study]()
        can_flip = bool(context.feature.traits.mirror)
        self._facings = [
            (-probe.angle % 360, False)
            if probe.mirrored and can_flip
            else (probe.angle, probe.mirrored)
            for probe in context.probes
        ]

    def refine(self, candidates: Table, apart: bool) -> Table:
        """Return the candidates with new boxes and scores."""
        for facing in dict.fromkeys(self._facings):
            alike = np.array([each == facing for each in self._facings])[candidates["probe"]]
            if len(some := candidates.compress(alike)):
                if facing not in self._studies:
                    view = replace(self._context.view, angle=facing[0], mirrored=facing[1])
                    self._studies[facing] = self._study(self._context, view)
                    self._studies[facing].learn(some)
                judged = self._studies[facing].judge(some)
                candidates["box"][alike], candidates["score"][alike] = judged
        return candidates
