"""Kernels that register a patch with the query's: first their colours, and then their geometry."""

import numpy as np

from lookalike import Doubles, Floats, inner_kernel, kernel
from lookalike_plugins.refiners.align.filters import MARGIN, mixed

_NOISE = 1.0
"""The variance of a band in blank paper, which keeps colour noise from being amplified."""
_COLOUR_RIDGE = 0.003  # of the lightness's variance
_STEPS = 8
_SETTLED = 0.05  # pixels
_LEAST_CORRELATION = 0.35  # bounds a step, which grows as the correlation falls
_DAMPING = 0.01


@kernel
def _solve(matrix: Doubles, wanted: Doubles) -> Doubles:
    """Gaussian elimination, for a small positive definite matrix. LAPACK is slow to load."""
    matrix, solution = matrix.copy(), wanted.copy()
    for pivot in range(len(solution)):
        for row in range(len(solution)):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                solution[row] -= factor * solution[pivot]
                for column in range(len(solution)):
                    matrix[row, column] -= factor * matrix[pivot, column]
    for row in range(len(solution)):
        solution[row] /= matrix[row, row]
    return solution


@inner_kernel
def product(first: Floats, second: Floats, weights: Floats) -> float:
    """Return the sum of the elementwise product of three planes."""
    total = np.float32(0)
    for row in range(len(first)):
        a, b, c = first[row], second[row], weights[row]
        for column in range(len(a)):
            total += a[column] * b[column] * c[column]
    return float(total)


@kernel
def canonical_colours(own: Floats, other: Floats, mask: Floats) -> tuple[Doubles, Doubles]:
    """Return the mixtures of the query's bands and of a patch's that correlate best.

    They cancel print of another colour on either. It is canonical correlation analysis, by
    regressing each on the other in turn, starting from the query's lightness.
    """
    moments = np.empty((3, 3, 3))
    for i in range(3):
        for j in range(3):
            moments[2, i, j] = product(own[i], other[j], mask)
            if j >= i:
                moments[0, i, j] = moments[0, j, i] = product(own[i], own[j], mask)
                moments[1, i, j] = moments[1, j, i] = product(other[i], other[j], mask)
    count = product(mask, mask, mask) + 1
    for side in range(2):
        ridge = _NOISE * count + _COLOUR_RIDGE * moments[side, 0, 0]
        for channel in range(3):
            moments[side, channel, channel] += ridge
    mixtures, wanted = np.zeros((2, 3)), np.empty(3)
    mixtures[0, 0] = 1
    for turn in range(1, 6):
        side = turn % 2
        for i in range(3):
            wanted[i] = 0
            for j in range(3):
                wanted[i] += (moments[2, j, i] if side else moments[2, i, j]) * mixtures[
                    1 - side, j
                ]
        found = _solve(moments[side], wanted)
        length = np.sqrt(found[0] ** 2 + found[1] ** 2 + found[2] ** 2) + 1e-30
        for i in range(3):
            mixtures[side, i] = found[i] / length
    return mixtures[0], mixtures[1]


@kernel
def _resampled(plane: Floats, warp: Doubles) -> Floats:
    """Return a plane's values at warp @ (x, y, 1), counted from its middle. Its margin is 0."""
    rows, columns = plane.shape
    out, flat = np.zeros_like(plane), plane.reshape(-1)
    middle_x, middle_y = (columns - 1) / 2, (rows - 1) / 2
    a, d = np.float32(warp[0, 0]), np.float32(warp[1, 0])
    last_x, last_y = np.float32(columns - 1.01), np.float32(rows - 1.01)
    for row in range(MARGIN, rows - MARGIN):
        first_x = np.float32(warp[0, 1] * (row - middle_y) + warp[0, 2] + middle_x * (1 - a))
        first_y = np.float32(warp[1, 1] * (row - middle_y) + warp[1, 2] + middle_y - middle_x * d)
        for column in range(MARGIN, columns - MARGIN):
            x = min(max(first_x + a * np.float32(column), np.float32(0)), last_x)
            y = min(max(first_y + d * np.float32(column), np.float32(0)), last_y)
            left, top = np.uint32(x), np.uint32(y)
            at, right = np.uint64(top * np.uint64(columns) + left), x - np.float32(left)
            below = at + np.uint64(columns)
            upper = flat[at] + (flat[at + np.uint64(1)] - flat[at]) * right
            lower = flat[below] + (flat[below + np.uint64(1)] - flat[below]) * right
            out[row, column] = upper + (lower - upper) * (y - np.float32(top))
    return out


@kernel
def _steepest_descent(own: Floats) -> Floats:
    """Return how a plane changes with each of an affine warp's six numbers, row by row."""
    rows, columns = own.shape
    changes = np.zeros((6, rows, columns), np.float32)
    for row in range(MARGIN, rows - MARGIN):
        y = np.float32(row - (rows - 1) / 2)
        for column in range(MARGIN, columns - MARGIN):
            x = np.float32(column - (columns - 1) / 2)
            across = (own[row, column + 1] - own[row, column - 1]) * np.float32(0.5)
            down = (own[row + 1, column] - own[row - 1, column]) * np.float32(0.5)
            changes[0, row, column], changes[1, row, column] = across * x, across * y
            changes[3, row, column], changes[4, row, column] = down * x, down * y
            changes[2, row, column], changes[5, row, column] = across, down
    return changes


@kernel
def register(own_bands: Floats, bands: Floats, mask: Floats) -> tuple[Doubles, float]:
    """Return the (2, 3) warp of a patch, about its middle, that best fits the query's, and the
    correlation that it reaches.

    It takes Gauss–Newton steps on the correlation, with the query's gradients (Baker and
    Matthews's inverse compositional form).
    """
    own_colour, colour = canonical_colours(own_bands, bands, mask)
    own, other = mixed(own_bands, own_colour), mixed(bands, colour)
    changes, hessian, toward = _steepest_descent(own), np.empty((6, 6)), np.empty(6)
    for i in range(6):
        toward[i] = product(changes[i], own, mask)
        for j in range(i + 1):
            hessian[i, j] = hessian[j, i] = product(changes[i], changes[j], mask)
    for i in range(6):  # a straight edge says nothing of movement along itself
        hessian[i, i] += _DAMPING * (hessian[i, i] + hessian[(i + 3) % 6, (i + 3) % 6]) + 1e-6
    energy, slope = product(own, own, mask) + 1e-6, np.empty(6)
    warp = np.zeros((2, 3))
    warp[0, 0] = warp[1, 1] = 1
    best, best_warp, seen = -1.0, warp.copy(), other
    for _ in range(_STEPS):
        gain = np.sqrt(energy / (product(seen, seen, mask) + 1e-6))
        correlation = product(own, seen, mask) * gain / energy
        if not correlation > best:
            break
        best, best_warp = correlation, warp.copy()
        for i in range(6):
            slope[i] = product(changes[i], seen, mask) * gain - correlation * toward[i]
        step = _solve(hessian, slope)
        reach = _compose(warp, step, -1 / max(correlation, _LEAST_CORRELATION), own.shape)
        if reach < _SETTLED:
            return warp, best
        seen = _resampled(other, warp)
    return best_warp, best


@inner_kernel
def _compose(warp: Doubles, step: Doubles, factor: float, shape: tuple[int, int]) -> float:
    """Follow a warp by a small one, and return how far that moves a corner."""
    reach = 0.0
    for axis in range(2):
        moves = abs(step[3 * axis]) * shape[1] / 2 + abs(step[3 * axis + 1]) * shape[0] / 2
        reach = max(reach, abs(factor) * (moves + abs(step[3 * axis + 2])))
    factor *= min(2 / (reach + 1e-9), 1)
    for axis in range(2):
        a, b = warp[axis, 0], warp[axis, 1]
        for column in range(3):
            warp[axis, column] += factor * (a * step[column] + b * step[3 + column])
    return reach
