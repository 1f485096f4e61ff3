"""A small network that corrects a box from its evidence, and says whether it holds one thing."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lookalike import Arrays, Doubles, Floats
from lookalike_plugins.refiners.outline.evidence import sample

SHIPPED = Path(__file__).with_name("head.npz")
STEP = 0.2
"""An output of 1 moves an edge by this share of the box's side."""
_SMALLEST = 0.5  # cells


class Case(NamedTuple):
    """A box to be corrected."""

    maps: Floats
    corners: Doubles
    aspect: float
    """The query's."""

    def inputs(self) -> tuple[Floats, Floats]:
        """Return the samples, and the logarithms of the box's stretch and size."""
        width, height = self.corners[2:] - self.corners[:2]
        stretch, size = np.log(width / height / self.aspect), np.log(width * height) / 2 - 2
        return sample(self.maps, self.corners), np.array([stretch, abs(stretch), size], np.float32)

    def moved(self, shares: Doubles) -> "Case":
        """Return it with its edges moved by shares of its sides, within the maps."""
        sides, limits = self.corners[2:] - self.corners[:2], np.array(self.maps.shape[1::-1])
        starts = np.clip(self.corners[:2] + shares[:2] * sides, 0, limits - _SMALLEST)
        ends = np.clip(self.corners[2:] + shares[2:] * sides, starts + _SMALLEST, limits)
        return self._replace(corners=np.concatenate([starts, ends]))


@cache
def _shipped() -> Arrays:
    with np.load(SHIPPED) as file:
        return {name: values.astype(np.float32) for name, values in file.items()}


def forward(weights: Arrays, samples: Floats, shapes: Floats) -> Floats:
    """Return (n, 5): each edge's step, and the log-odds that the box is right as it stands."""
    values = (samples - weights["mean"]) / weights["deviation"]
    for name, stride in ("first", 1), ("second", 2):
        filters = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        patches = sliding_window_view(values, filters.shape[:3], (1, 2, 3))[
            :, ::stride, ::stride, 0
        ]
        values = np.maximum(np.tensordot(patches, filters, 3) + weights[f"{name}.bias"], 0)
    values = np.hstack([values.reshape(len(values), -1), shapes])
    values = np.maximum(values @ weights["third.weight"].T + weights["third.bias"], 0)
    return np.asarray(values @ weights["last.weight"].T + weights["last.bias"])


def _outputs(cases: Sequence[Case]) -> Doubles:
    samples, shapes = zip(*(case.inputs() for case in cases), strict=True)
    return forward(_shipped(), np.array(samples), np.array(shapes)).astype(np.float64)


def corrected(cases: Sequence[Case]) -> list[tuple[Doubles, float]]:
    """Return better corners for each, with the chance that they are round one whole thing."""
    steps = STEP * _outputs(cases)[:, :4]
    moved = [case.moved(step) for case, step in zip(cases, steps, strict=True)]
    chances = (1 + np.tanh(_outputs(moved)[:, 4] / 2)) / 2
    return [(case.corners, chance) for case, chance in zip(moved, chances.tolist(), strict=True)]
