"""Average a grid of cells over areas that need not follow its lines."""

import numpy as np

from lookalike.core.arrays import Floats, Shape


def pool(grid: Floats, shape: Shape) -> Floats:
    """Return (rows, columns, channels) cells at another shape, each the mean of what it covers."""
    for axis, side in enumerate(shape):
        before = grid.shape[axis]
        edges = np.linspace(0, before, side + 1)
        whole = np.minimum(edges.astype(int), before - 1)
        lines = np.moveaxis(grid, axis, 0)
        # The running sum up to each edge, which may lie part of the way through a cell.
        sums = (
            np.cumsum(lines, axis=0)[whole]
            - (whole + 1 - edges).astype(np.float32)[:, None, None] * lines[whole]
        )
        grid = np.moveaxis(np.diff(sums, axis=0) * np.float32(side / before), 0, axis)
    return grid
