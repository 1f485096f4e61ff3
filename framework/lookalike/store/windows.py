"""Where windows lie in levels: on the grid, or warped to fill a box."""

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Ints, Shape, Table
from lookalike.core.candidates import make_windows
from lookalike.store.segment import COLUMNS, ROWS, Segment


def positions(levels: Ints, shape: Shape | Ints, padding: int) -> tuple[Ints, Ints]:
    """Return how many places a template, or one for each, has in each level, down and across."""
    down = np.maximum(levels[:, ROWS] + 2 * padding - shape[0] + 1, 0)
    return down, np.maximum(levels[:, COLUMNS] + 2 * padding - shape[1] + 1, 0)


def warped_windows(
    segment: Segment,
    pictures: Ints,
    boxes: Doubles | Floats,
    shape: Shape,
    extent: tuple[float, float] | None = None,
) -> Table:
    """Return boxes as windows of one shape, each in the level that is nearest in size.

    pictures, boxes : (n,), and (n, 4) x, y, width and height as shares of the picture's sides
    extent : the height and width in cells of a box, in the middle of its window; by default, all
    """
    (x, y, width, height), rows, extent = boxes.T, segment.pictures[pictures], extent or shape
    depths = np.minimum(np.arange(rows["levels"].max()), rows["levels"][:, np.newaxis] - 1)
    choices = rows["level"][:, np.newaxis] + depths
    cells = (
        segment.levels[choices, ROWS]
        * segment.levels[choices, COLUMNS]
        * (width * height)[:, np.newaxis]
    )
    levels = rows["level"] + np.abs(np.log(cells / (extent[0] * extent[1]))).argmin(axis=1)
    down, across = segment.levels[levels, ROWS], segment.levels[levels, COLUMNS]
    steps = height * down / extent[0], width * across / extent[1]
    top = y * down - steps[0] * (shape[0] - extent[0]) / 2
    left = x * across - steps[1] * (shape[1] - extent[1]) / 2
    return make_windows(0, levels, top, left, np.zeros(len(levels)), steps)
