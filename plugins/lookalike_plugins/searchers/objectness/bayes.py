"""What training learns, and how it turns cues into the odds that a window holds an object."""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookalike import Bytes, Floats, kernel

from . import cues

SHIPPED = "parameters.npz"


class Parameters(NamedTuple):
    """The candidate windows, and a histogram of each cue for each group of them."""

    windows: Bytes
    """(n, 4) corners on the lattice."""
    groups: Bytes
    """(n,) each window's group, of those with a like location and size."""
    prior: Floats
    """(n,) log odds of an object, given only the window's location and size."""
    limits: Floats
    """(cues, groups, bins - 1) rising values that part a cue's bins."""
    evidence: Floats
    """(cues, groups, bins) weighted log of p(bin | object) / p(bin | background)."""

    def log_odds(self, pixels: Bytes) -> Floats:
        """Return the (n,) log odds that each window of this picture holds an object."""
        bins = binned(cues.measure(pixels, self.windows), self.groups, self.limits)
        return _added(self.prior, self.evidence, self.groups, bins)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **self._asdict())

    @classmethod
    def load(cls, path: Path | None = None) -> "Parameters":
        """Return the parameters in a file, or by default those that come with the package."""
        with (path or files(__package__) / SHIPPED).open("rb") as file, np.load(file) as arrays:
            return cls(**arrays)


@cache
def shipped() -> Parameters:
    """Return the package's own parameters, which are read once."""
    return Parameters.load()


@kernel
def binned(values: Floats, groups: Bytes, limits: Floats) -> Bytes:
    """Return the bin of each of (cues, n) values: how many of its limits it exceeds."""
    bins = np.empty(values.shape, np.uint8)
    for cue in range(len(values)):
        for window in range(len(groups)):
            exceeded = 0
            for step in range(limits.shape[2]):
                exceeded += values[cue, window] > limits[cue, groups[window], step]
            bins[cue, window] = exceeded
    return bins


@kernel
def _added(prior: Floats, evidence: Floats, groups: Bytes, bins: Bytes) -> Floats:
    total = prior.copy()
    for cue in range(len(bins)):
        for window in range(len(groups)):
            total[window] += evidence[cue, groups[window], bins[cue, window]]
    return total
