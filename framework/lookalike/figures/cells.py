"""Grids of cells as pictures: glyphs where channels have directions, and otherwise heat maps."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from numpy.typing import ArrayLike

from lookalike.core.arrays import Doubles
from lookalike.core.traits import Traits
from lookalike.figures.canvas import panel


def glyphs(cells: ArrayLike, orientations: Sequence[float], side: int = 31) -> Doubles:
    """Return a picture in which each cell is a star of edges, as bright as they are strong.

    cells : (rows, columns, channels), of which only the positive part is drawn
    orientations : `Traits.orientations`. An edge runs at right angles to its gradient.
    Returns (rows * side, columns * side).
    """
    strengths, degrees = np.maximum(cells, 0), np.asarray(orientations) % 180
    rows, columns, _ = strengths.shape
    y, x = np.indices((side, side)) - (side - 1) / 2
    inside = np.clip(0.48 * side - np.hypot(x, y), 0, 1)
    picture = np.zeros((rows, side, columns, side))
    for direction in np.unique(degrees[~np.isnan(degrees)]):
        away = abs(x * np.cos(np.radians(direction)) + y * np.sin(np.radians(direction)))
        stroke = np.clip(0.5 + side / 25 - away, 0, 1) * inside
        strength = strengths[..., degrees == direction].sum(axis=2)
        picture = np.maximum(picture, np.einsum("rc,yx->rycx", strength, stroke))
    return picture.reshape(rows * side, columns * side)


def draw_cells(panels: Sequence[tuple[Axes, str, ArrayLike]], traits: Traits) -> None:
    """Draw the positive parts of some grids, each with its axes and title, on one scale."""
    orientations = traits.orientations
    pictures = [
        glyphs(cells, orientations)
        if orientations
        else np.linalg.norm(np.maximum(cells, 0), axis=2)
        for _, _, cells in panels
    ]
    # A few very strong strokes would leave all the others dark.
    peak = max(np.quantile(picture, 0.998 if orientations else 1) for picture in pictures) or 1
    for (axes, title, _), picture in zip(panels, pictures, strict=True):
        if orientations:  # the power lets a cell's main direction stand out from the rest
            panel(axes, title).imshow(picture, "gray", PowerNorm(1.6, 0, peak))
        else:
            panel(axes, title).imshow(picture, "magma", vmin=0, vmax=peak, interpolation="nearest")
