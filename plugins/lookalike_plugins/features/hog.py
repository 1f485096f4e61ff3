"""Histograms of oriented gradients (Felzenszwalb, Girshick, McAllester and Ramanan, 2010)."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from lookalike import Bytes, Feature, Floats, Traits, option

# Mirroring turns the direction k * 20 degrees into 180 - k * 20, and swaps left and right blocks.
MIRROR = (
    *((9 - k) % 18 for k in range(18)),
    *(18 + (9 - k) % 9 for k in range(9)),
    *(28, 27, 30, 29),
)
ORIENTATIONS = (*range(0, 360, 20), *range(0, 180, 20), *[math.nan] * 4)
_FULL_SIZE = 2930  # cells in 500 x 375 pixels


@dataclass(frozen=True)
class Hog(Feature):
    """31-channel HOG: quick, needs no download, and best for copies and rigid shapes."""

    name = "hog"
    layout: ClassVar[Mapping[str, object]] = {"compact": False, "picture_cells": _FULL_SIZE}

    soft: bool = option(True, "share each gradient between its two nearest directions")
    noise: float = option(
        1.0, "gradients weaker than this many grey levels fade out", low=0, high=255
    )
    compact: bool = option(True, "store 16 principal channels in 8 bytes a cell, not 31 in 20")
    picture_cells: int = option(2220, "cells in a picture's finest level", low=1600, high=100_000)

    @property
    def traits(self) -> Traits:
        return Traits(
            cell=8,
            channels=31,
            kept_channels=16 if self.compact else 31,
            precise_channels=0 if self.compact else 8,
            picture_cells=self.picture_cells,
            template_cells=144,
            # Smaller templates make up for a coarser level, so that as small a thing is found.
            smallest_object=round(10 * math.sqrt(min(self.picture_cells / _FULL_SIZE, 1)), 1),
            context=0.5,
            refinement="texture",
            quick=True,
            mirror=MIRROR,
            orientations=ORIENTATIONS,
        )

    @property
    def generic_statistics(self) -> Path | None:
        path = Path(__file__).with_name("hog_compact.npz" if self.compact else "hog.npz")
        return path if (self.soft, self.noise) == (Hog.soft, Hog.noise) and path.exists() else None

    @property
    def identity(self) -> str:
        return "1"

    def cells(self, pixels: Bytes) -> Floats:
        from lookalike_plugins.features.gradients import describe

        # An even gradient of `noise` gives each of a block's four cells 64 votes of that size.
        return describe(pixels, 8, soft=self.soft, floor=4 * (64 * self.noise) ** 2 + 1e-4)
