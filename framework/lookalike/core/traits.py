"""The geometry of a feature: its cells, templates and pyramids."""

import math
from dataclasses import dataclass

from lookalike.core.arrays import Shape

SMALLEST_MIN_SIZE = 16
"""The finest detail, in pixels across an object, that `Traits.scale` may be asked for."""
MAX_CELLS = 4_000_000
"""In a picture's finest level, whatever detail is asked for."""
_MOST_ENLARGEMENT = 4.0
_LONGEST, _MOST_LENGTHS = 2, 16
_GEOMETRY = (
    "cell channels picture_cells levels_per_octave template_cells longest_side smallest_object"
    " context kept_channels precise_channels"
)


@dataclass(frozen=True)
class Traits:
    """What the framework needs to know about a feature. Only the first two are required."""

    cell: int
    """Pixels along a cell's side."""
    channels: int
    """Numbers in a cell."""
    ridge: float = 0.03
    """What to add to the covariance's diagonal: about a tenth of a cell's total variance."""
    template_cells: int = 100
    """Cells in a template."""
    longest_side: int = 20
    """The most cells along a template's side."""
    smallest_object: float = 10
    """Cells along the longer side of the smallest object that can be found."""
    smaller_template: bool = True
    """Whether a second template is fitted, for objects too small for the first."""
    picture_cells: int = 2930
    """The most cells in a picture's finest level, unless it is over twice as long as it is wide, or
    the user asks for more detail."""
    levels_per_octave: int = 5
    context: float = 0.0
    """Cells of the surroundings that a template takes in, on each side of the box."""
    margin: int = 1
    """Cells round a query box that influence the cells inside it."""
    detail: int = 1
    """How many times finer than its template a query is described, before `pyramid` reduces it."""
    padding: int = 1
    """Cells by which a window may overhang a picture's edge."""
    kept_channels: int = 128
    """The most principal channels that are stored."""
    precise_channels: int = 128
    """How many of those, a multiple of four, are stored in seven bits. The rest get four."""
    mirror: tuple[int, ...] | None = None
    """The order of channels that mirrors a cell, if there is one. It saves fitting twice."""
    orientations: tuple[float, ...] | None = None
    """For figures: the degrees, y down, of the gradient that each channel counts, or else NaN."""
    refinement: str = "none"
    """The refiner that suits it, with any options: 'outline' if one cell tells what it is a part
    of, and otherwise 'texture'."""
    quick: bool = False
    """Whether a window takes well under a millisecond, so that refiners may describe many."""
    finds_kinds: bool = False
    """Whether the mean of a box's cells tells what kind of thing it holds, as a network's does."""
    likely_score: float = 5.0
    """A calibrated score that chance seldom reaches in one picture."""

    @property
    def geometry(self) -> dict[str, float]:
        """The traits that shape stored pyramids, so that an index can tell if one changes."""
        return {name: getattr(self, name) for name in _GEOMETRY.split()}

    def scale(self, width: int, height: int, min_size: int | None = None) -> float:
        """Return the scale of a picture's finest level, which resolves `min_size` pixels."""
        # A tall screenshot or a panorama counts as several pictures, end to end.
        lengths = min(max(max(width, height) / min(width, height) / _LONGEST, 1), _MOST_LENGTHS)
        standard = math.sqrt(lengths * self.picture_cells / (width * height)) * self.cell
        # A small picture is at most doubled, or a thumbnail enlarged until it holds any template.
        wanted = min(max(self.longest_side * self.cell / min(width, height), 2), _MOST_ENLARGEMENT)
        smallest = max(min_size or math.inf, self.finest_size(width, height))
        return max(min(standard, wanted), self.smallest_object * self.cell / smallest)

    def finest_size(self, width: int, height: int) -> float:
        """Return the least `min_size` that a picture of this size is given."""
        return self.smallest_object * math.sqrt(width * height / MAX_CELLS)

    def cells_per_pixel(self, width: float, height: float) -> float:
        """Return the scale at which a box of this size fills a template."""
        by_area = math.sqrt(self.template_cells / (width * height))
        return min(by_area, (self.longest_side - 2 * self.context) / max(width, height))

    def shapes(self, width: int, height: int, min_size: int | None = None) -> list[Shape]:
        """Return the rows and columns of each level, finest first. Each spans the whole picture."""
        cells = self.scale(width, height, min_size) / self.cell
        shapes: list[Shape] = []
        # Down to a level past the one in which a template covers the whole picture.
        coarsest = 0.84 * self.cells_per_pixel(width, height)
        while not shapes or cells >= coarsest:
            shapes.append((max(round(height * cells), 1), max(round(width * cells), 1)))
            cells /= 2 ** (1 / self.levels_per_octave)
        return shapes
