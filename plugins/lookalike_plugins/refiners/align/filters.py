"""Kernels that sample a picture through a pose, and filter the patch.

A patch is planes of (rows + 2 MARGIN, columns + 2 MARGIN) values. Filters run along a flattened
plane, so that every loop vectorises. What wraps round from row to row stays within the margin.
"""

from typing import NamedTuple

import numpy as np

from lookalike import Bytes, Doubles, Floats, inner_kernel, kernel

MARGIN = 8
_MOST_SAMPLES = 4  # along a side of each pixel of the patch
_THIRD, _QUARTER = np.float32(1 / 3), np.float32(1 / 4)


class Rectified(NamedTuple):
    """A box and its margin, seen through a pose."""

    tones: Floats
    bands: Floats
    inside: Floats
    """1 where it is in the box and in its picture."""


@kernel
def sample(pixels: Bytes, to_pixels: Doubles, rows: int, columns: int) -> Floats:
    """Return red, green, blue, and 1 inside the picture. Beyond it, its edge repeats.

    to_pixels : (2, 3), from a patch's x, y to the picture's. Both have pixel centres at halves.
    """
    height, width, _ = pixels.shape
    (a, b, c), (d, e, f) = to_pixels[0], to_pixels[1]
    across = min(int(np.hypot(a, d) + 0.6), _MOST_SAMPLES)
    down = min(int(np.hypot(b, e) + 0.6), _MOST_SAMPLES)
    planes, flat = np.empty((4, rows, columns), np.float32), pixels.reshape(-1)
    for row in range(rows):
        for column in range(columns):
            x, y = (
                a * (column + 0.5) + b * (row + 0.5) + c,
                d * (column + 0.5) + e * (row + 0.5) + f,
            )
            planes[3, row, column] = 0 <= x <= width and 0 <= y <= height
            if across * down <= 4:
                red, green, blue = _bilinear(flat, height, width, x, y)
            else:  # the picture is much finer, so its pixels are averaged
                red = green = blue = np.float32(0)
                for i in range(down):
                    for j in range(across):
                        u, v = (j + 0.5) / across - 0.5, (i + 0.5) / down - 0.5
                        left = np.uint64(min(max(x + a * u + b * v, 0), width - 1))
                        top = np.uint64(min(max(y + d * u + e * v, 0), height - 1))
                        at = np.uint64(3) * (top * np.uint64(width) + left)
                        red, green = red + flat[at], green + flat[at + np.uint64(1)]
                        blue += flat[at + np.uint64(2)]
                share = np.float32(1 / (across * down))
                red, green, blue = red * share, green * share, blue * share
            planes[0, row, column], planes[1, row, column] = red, green
            planes[2, row, column] = blue
    return planes


@kernel
def warp(pixels: Bytes, to_pixels: Doubles, rows: int, columns: int) -> Bytes:
    """Return what `sample` does, as (rows, columns, 3) pixels."""
    planes, warped = (
        sample(pixels, to_pixels, rows, columns),
        np.empty((rows, columns, 3), np.uint8),
    )
    for row in range(rows):
        for column in range(columns):
            for channel in range(3):
                warped[row, column, channel] = planes[channel, row, column] + np.float32(0.5)
    return warped


@inner_kernel
def _bilinear(
    flat: Bytes, height: int, width: int, x: float, y: float
) -> tuple[np.float32, np.float32, np.float32]:
    x, y = min(max(x - 0.5, 0), width - 1), min(max(y - 0.5, 0), height - 1)
    left, top = int(x), int(y)
    right, below = np.float32(x - left), np.float32(y - top)
    at, step, line = (
        3 * (top * width + left),
        3 * (left < width - 1),
        3 * width * (top < height - 1),
    )

    def channel(first: int) -> np.float32:
        a, b = np.float32(flat[np.uint64(first)]), np.float32(flat[np.uint64(first + step)])
        c, d = (
            np.float32(flat[np.uint64(first + line)]),
            np.float32(flat[np.uint64(first + line + step)]),
        )
        upper, lower = a + (b - a) * right, c + (d - c) * right
        return upper + (lower - upper) * below

    return channel(at), channel(at + 1), channel(at + 2)


@kernel
def _spread(plane: Floats, step: int, how: np.int64) -> Floats:
    """Combine each value with those `step` before and after it: 1-2-1, a mean, or the largest."""
    out, count = plane.copy(), len(plane) - 2 * step
    before, middle, after, inner = plane[:count], plane[step:], plane[2 * step :], out[step:]
    if how == 0:
        for at in range(count):
            inner[at] = (before[at] + after[at] + middle[at] + middle[at]) * _QUARTER
    elif how == 1:
        for at in range(count):
            inner[at] = (before[at] + after[at] + middle[at]) * _THIRD
    else:
        for at in range(count):
            larger = before[at] if before[at] > after[at] else after[at]
            inner[at] = larger if larger > middle[at] else middle[at]
    return out


@kernel
def _over_square(plane: Floats, how: np.int64, steps: np.int64) -> Floats:
    """Its numbers are NumPy's, as numba would compile it again for each plain constant."""
    flat, step = plane.reshape(-1), 1
    for _ in range(steps):
        flat = _spread(_spread(flat, step, how), step * plane.shape[1], how)
        step *= 3
    return flat.reshape(plane.shape)


@kernel
def smoothed(plane: Floats) -> Floats:
    """Return a plane under the 3×3 binomial filter."""
    return _over_square(plane, np.int64(0), np.int64(1))


@kernel
def local_mean(plane: Floats) -> Floats:
    """Return the mean over 9×9 pixels."""
    return _over_square(plane, np.int64(1), np.int64(2))


@kernel
def local_maximum(plane: Floats) -> Floats:
    """Return the largest value in 9×9 pixels."""
    return _over_square(plane, np.int64(2), np.int64(2))


@kernel
def opponents(planes: Floats) -> tuple[Floats, Floats]:
    """Return lightness and two opponent colours, smoothed, and the same less their local means."""
    tones = np.empty((3, *planes.shape[1:]), np.float32)
    bands, source, flat = np.empty_like(tones), planes.reshape(4, -1), tones.reshape(3, -1)
    for at in range(flat.shape[1]):
        red, green, blue = source[0, at], source[1, at], source[2, at]
        flat[0, at] = (red + green + green + blue) * _QUARTER
        flat[1, at], flat[2, at] = (red - blue) * 2 * _QUARTER, (green - flat[0, at])
    for channel in range(3):
        smooth = smoothed(tones[channel])
        values, mean = smooth.reshape(-1), local_mean(smooth).reshape(-1)
        band = bands[channel].reshape(-1)
        for at in range(len(band)):
            flat[channel, at], band[at] = values[at], values[at] - mean[at]
    return tones, bands


@kernel
def mixed(planes: Floats, weights: Doubles) -> Floats:
    """Return a weighted sum of three planes."""
    out, flat = np.empty(planes.shape[1:], np.float32), planes.reshape(3, -1)
    a, b, c, values = (
        np.float32(weights[0]),
        np.float32(weights[1]),
        np.float32(weights[2]),
        out.reshape(-1),
    )
    for at in range(len(values)):
        values[at] = a * flat[0, at] + b * flat[1, at] + c * flat[2, at]
    return out
