"""The Feature interface: from pixels to grids of cells."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from lookalike.core.arrays import Bytes, Floats, Shape
from lookalike.core.traits import Traits
from lookalike.interfaces.plugin import Plugin


@dataclass(frozen=True)
class Feature(Plugin, ABC):
    """Turns pixels into cells. Its methods are called from several threads at once."""

    kind: ClassVar[str] = "feature"
    layout: ClassVar[Mapping[str, object]] = {}
    """The options that change only how cells are stored, each with its value in an index that
    records none. An index keeps its own, unless they are asked to differ from their defaults."""

    @property
    @abstractmethod
    def traits(self) -> Traits:
        """The sizes and settings that suit this feature."""

    @abstractmethod
    def cells(self, pixels: Bytes) -> Floats:
        """Return (rows, columns, channels) for read-only (rows * cell, columns * cell, 3) RGB."""

    @property
    def identity(self) -> str:
        """Text that changes whenever the same options would give other cells.

        By default it is a rough summary of the cells of one fixed picture.
        """
        random, side = np.random.default_rng(0), 6 * self.traits.cell
        pixels = random.integers(0, 256, (side, side, 3), np.uint8)
        pixels.flags.writeable = False
        cells = np.ravel(self.cells(pixels))
        return " ".join(f"{value:.2g}" for value in random.normal(size=(4, len(cells))) @ cells)

    @property
    def generic_statistics(self) -> Path | None:
        """A file from `lookalike background --export`. Without one, each index fits its own."""
        return None

    def pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        """Return a grid of cells for each shape, finest first, that spans all the pixels."""
        from lookalike.compute.resizing import resize

        cell, octave = self.traits.cell, self.traits.levels_per_octave
        levels: list[Bytes] = []
        for level, (rows, columns) in enumerate(shapes):
            source = levels[level - octave] if level >= octave else pixels
            levels.append(resize(source, rows * cell, columns * cell))
            if level == 0 and levels[0].size < 0.8 * pixels.size:
                pixels = levels[0]  # much smaller, so the rest of the octave is quicker from it
        return [self.cells(level) for level in levels]

    def query_pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        """As `pyramid`, for a query's crop. It may skip hardware that is slow to start."""
        return self.pyramid(pixels, shapes)
