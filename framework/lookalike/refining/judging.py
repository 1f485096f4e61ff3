"""Turn a query's windows into matches, with the second look that its feature asks for."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lookalike.core.arrays import Flags, Ints, Table
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.view import View
from lookalike.refining.refiner import Candidates, Refiner
from lookalike.search.matches import Matches, boxes_of
from lookalike.search.scanner import Scanner

Pose = tuple[float, bool]


def refiner_named(name: str) -> type[Refiner] | None:
    """Return the class for a value of `Traits.refinement`."""
    if name == "outline":
        from lookalike.refining.outline import Outline

        return Outline
    if name == "texture":
        from lookalike.refining.texture import Texture

        return Texture
    return None


class Judge:
    """Learns from the first windows that it sees, and holds later ones to the same standard."""

    def __init__(
        self, view: View, probes: Sequence[Probe], scanner: Scanner, kind: type[Refiner] | None
    ) -> None:
        self._view, self._probes, self._scanner, self._kind = view, probes, scanner, kind
        self._refiners: dict[Pose, Refiner] = {}

    def __call__(self, windows: Table, *, apart: bool = False) -> Matches:
        """Return the matches for windows that come best first. `apart` is for several a picture."""
        matches = Matches(
            windows.copy(), boxes_of(self._scanner.scope.snapshot, self._probes, windows)
        )
        if self._kind is None:
            return matches
        if apart and self._kind.windows_a_picture == 1:
            matches = matches.at(matches.separate(len(windows)))
        for pose, at, flips in self._poses(matches.windows):
            candidates = Candidates(matches.windows[at], matches.boxes[at], flips)
            if pose not in self._refiners:
                view = replace(self._view, angle=pose[0], mirrored=pose[1])
                self._refiners[pose] = self._kind(view, self._probes, self._scanner)
                self._refiners[pose].learn(candidates)
            matches.boxes[at], matches.windows["score"][at] = self._refiners[pose].refine(
                candidates, apart
            )
        return matches.at(np.flatnonzero(np.isfinite(matches.windows["score"])))

    def _poses(self, windows: Table) -> Iterator[tuple[Pose, Ints, Flags]]:
        """Group windows by the view that they resemble, once mirrored where the feature can."""
        can_flip = bool(self._scanner.scope.snapshot.feature.traits.mirror)
        flips = np.array([probe.mirrored and can_flip for probe in self._probes])
        poses = [
            (-probe.angle % 360, False) if flip else (probe.angle, probe.mirrored)
            for probe, flip in zip(self._probes, flips, strict=True)
        ]
        for pose in dict.fromkeys(poses):
            at = np.flatnonzero(np.array([each == pose for each in poses])[windows["probe"]])
            if len(at):
                yield pose, at, flips[windows["probe"][at]]
