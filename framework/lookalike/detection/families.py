"""Exemplars of one class that share a template's shape, and the templates made of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Flags, Floats, Ints, Shape
from lookalike.core.traits import Traits
from lookalike.detection.clustering import Members, cluster, summed
from lookalike.detection.exemplars import Truth
from lookalike.interfaces.background import Background
from lookalike.interfaces.searcher import Probe

_ASPECT_STEP = math.log(2) / 2
_REACH = 1.0
"""An exemplar joins each family whose proportions are within this many steps of its own."""
_RARE = 0.02
"""The share of a class, at each extreme of proportions, that gets no family of its own."""
_SMALLER = 0.6
"""Octaves by which the second size of templates is smaller."""
_ENOUGH = 100
"""An average is less noisy than one exemplar, so the ridge falls until there are this many."""
_SOLVED_AT_ONCE = 64
_COARSE_STEP = 0.42
"""In standard deviations, for the 15 values that four bits hold."""


class Blueprint(NamedTuple):
    """What a family will be made of."""

    shape: Shape
    extent: tuple[float, float]
    levels: int
    label: int
    rows: Ints
    clusters: int


def blueprints(truth: Truth, label: int, rows: Ints, clusters: int | None) -> Iterator[Blueprint]:
    """Yield a class's families: each of its proportions, at the usual size and a smaller one."""
    traits = truth.scope.layer.traits
    aspects = np.log(truth.boxes[rows, 2] / truth.boxes[rows, 3]) / _ASPECT_STEP
    aspects = np.clip(aspects, *np.quantile(aspects, [_RARE, 1 - _RARE], method="nearest"))
    covered = truth.cells_covered(rows)
    missing = max(round(_SMALLER * traits.levels_per_octave), 1)
    for step in np.unique(np.rint(aspects)):
        near = np.abs(aspects - step) <= _REACH
        for size, levels in (
            (1, Probe.levels),
            (2 ** (-missing / traits.levels_per_octave), missing),
        ):
            shape, extent = _template(math.exp(step * _ASPECT_STEP), size, traits)
            # Stretched cells are blurred, so objects with too few stay out if there are others.
            sharp = near & (covered >= extent[0] * extent[1] / 2)
            chosen = sharp if sharp.any() and (size == 1 or clusters) else near
            share = np.count_nonzero(np.rint(aspects) == step) / len(rows)
            count = len(rows) if clusters is None else math.ceil(clusters * share * size**4)
            yield Blueprint(shape, extent, levels, label, rows[chosen], count)


def _template(aspect: float, size: float, traits: Traits) -> tuple[Shape, tuple[float, float]]:
    height = size * traits.cells_per_pixel(aspect, 1)
    extent = height, height * aspect
    rows, columns = (
        min(max(round(side + 2 * traits.context), 2), traits.longest_side) for side in extent
    )
    return (rows, columns), extent


def both_sides(windows: Floats, mirror: Floats | None) -> Floats:
    """Return (sides, n, d): flattened windows, and their mirror images if the feature has any."""
    sides = [windows]
    if mirror is not None:
        sides.append(windows[:, :, ::-1].reshape(-1, len(mirror)) @ mirror.T)
    return np.stack([side.reshape(len(windows), -1) for side in sides])


@dataclass(frozen=True, eq=False)
class Family:
    """Windows are (rows, columns, channels), in the channels of the index it was built on."""

    label: int
    extent: tuple[float, float]
    """An object's height and width in cells."""
    levels: int
    """How many of a picture's levels it applies to, from the finest."""
    exemplars: Ints
    codes: NDArray[np.int8]
    steps: Floats
    """Times `codes`, each exemplar's own whitened template, of unit length."""
    members: Members
    weights: Floats
    """A template for each cluster. Over the background it scores 0, with a variance of 1."""

    @classmethod
    def fit(
        cls, blueprint: Blueprint, truth: Truth, background: Background, mirror: Floats | None
    ) -> "Family":
        """Whiten the exemplars and cluster them. The last cluster holds them all."""
        gaussian = background.gaussian
        offsets = truth.cut(blueprint.rows, blueprint.shape, blueprint.extent) - gaussian.mean
        ridge = background.ridge / math.sqrt(min(len(offsets), _ENOUGH))
        batches = np.array_split(offsets, -(-len(offsets) // _SOLVED_AT_ONCE))
        normals = np.concatenate([gaussian.solve(some, ridge) for some in batches])
        squares = np.sum(normals * offsets, axis=(1, 2, 3), keepdims=True)
        lengths = np.sqrt(np.maximum(squares, 1e-12))
        normals, offsets = normals / lengths, offsets / lengths
        sides = both_sides(normals, mirror), both_sides(offsets, mirror)
        members = cluster(*sides, blueprint.clusters)
        if len(members) > 1:
            members = np.concatenate([members, cluster(*sides, 1)])
        steps = np.abs(normals).max(axis=(1, 2, 3), keepdims=True) / 127 + np.float32(1e-30)
        codes = np.rint(normals / steps).astype(np.int8)
        family = cls(
            blueprint.label,
            blueprint.extent,
            blueprint.levels,
            blueprint.rows,
            codes,
            steps,
            members,
            normals[:0],
        )
        return family.averaged(np.ones(len(codes), bool), background, mirror)

    @property
    def shape(self) -> Shape:
        """The templates' rows and columns."""
        return self.codes.shape[1], self.codes.shape[2]

    def averaged(self, kept: Flags, background: Background, mirror: Floats | None) -> "Family":
        """Return it with templates made of only some exemplars. An empty cluster's is zero."""
        sums = summed(self.members * kept, both_sides(self.codes * self.steps, mirror))
        return replace(self, weights=np.stack([background.calibrate(w).weights for w in sums]))

    def coarsened(self) -> "Family":
        """Return it with codes from -7 to 7, which are enough to name an exemplar."""
        codes = self.codes.astype(np.float32)
        factors = _COARSE_STEP * np.sqrt(np.mean(codes**2, axis=(1, 2, 3), keepdims=True) + 1e-6)
        coarse = np.rint(codes / factors).clip(-7, 7).astype(np.int8)
        return replace(self, codes=coarse, steps=self.steps * factors)

    def nearest(self, template: int, offsets: Floats, mirror: Floats | None) -> tuple[Ints, Flags]:
        """Return the member that each window resembles most, and whether it is mirrored there.

        offsets : windows less the mean
        """
        among = np.flatnonzero(self.members[template])
        normals = (self.codes[among] * self.steps[among]).reshape(len(among), -1)
        products = np.hstack(list(both_sides(offsets, mirror) @ normals.T))
        side, member = np.divmod(products.argmax(axis=1), len(among))
        return self.exemplars[among[member]], side > 0
