"""Stationary statistics (Hariharan, Malik and Ramanan, 2012): one table for every box shape."""

import dataclasses
import io
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Floats, Shape
from lookalike.statistics.gaussian import Gaussian
from lookalike.store.codec import Codec

Spectrum = NDArray[np.complex64]

_TOLERANCE = 2e-3  # of the residual; far under what storing cells in a few bits costs
_ROUGH = 0.1
_MOST_STEPS = 500


class Stationary:
    """The mean cell, and the covariance of two cells for each offset between them.

    mean : (channels,)
    offsets : (reach + 1, 2 * reach + 1, channels, channels). Entry [dy, reach + dx] is the
        covariance of a cell with the one dy below and dx to the right of it.
    """

    def __init__(self, mean: Floats, offsets: NDArray[np.floating[Any]]) -> None:
        self.mean, self.offsets = mean, offsets
        self._gaussians = lru_cache(16)(lambda shape: Toeplitz(mean, self._table(shape)))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Stationary, (self.mean, self.offsets)

    def gaussian(self, shape: Shape) -> Gaussian:
        """Return the Gaussian of windows of this shape."""
        return self._gaussians(shape)

    def _table(self, shape: Shape) -> Floats:
        """Return (2 * rows - 1, 2 * columns - 1, channels, channels), centred on no offset."""
        reach = len(self.offsets) - 1
        lower = self.offsets[: shape[0], reach - shape[1] + 1 : reach + shape[1]]
        return np.concatenate([lower[:0:-1, ::-1].swapaxes(2, 3), lower], dtype=np.float32)

    def scaled(self, factor: float) -> "Stationary":
        """Return the statistics with so many times the covariance."""
        return Stationary(self.mean, self.offsets * np.float32(factor))

    def turned(self, rotation: Floats) -> "Stationary":
        """Return the statistics of cells times a matrix."""
        return Stationary(self.mean @ rotation, rotation.T @ self.offsets @ rotation)


def pack_generic(codec: Codec, statistics: Stationary) -> bytes:
    """Return the file that a feature ships: a codec, and statistics in its channels."""
    arrays: dict[str, Any] = {
        "mean": statistics.mean,
        "offsets": statistics.offsets.astype(np.float16),
    }
    np.savez(file := io.BytesIO(), **dataclasses.asdict(codec), **arrays)
    return file.getvalue()


@lru_cache(4)
def load_generic(path: Path) -> tuple[Codec, Stationary]:
    """Return what `pack_generic` made."""
    with np.load(path) as file:
        arrays = dict(file)
    statistics = Stationary(arrays.pop("mean"), arrays.pop("offsets").astype(np.float32))
    return Codec(**arrays), statistics


def _waves(frequencies: int, places: NDArray[np.int64], period: int) -> Spectrum:
    phases = np.outer(np.arange(frequencies), places) * (-2j * np.pi / period)
    return np.asarray(np.exp(phases), dtype=np.complex64)


class Toeplitz(Gaussian):
    """A block Toeplitz covariance, which is never formed.

    Its product is a convolution, done by Fourier transforms so small that they are quickest as
    matrix products. Conjugate gradients solve with it (Valmadre, Sridharan and Lucey, 2014).
    """

    def __init__(self, mean: Floats, table: Floats) -> None:
        height, width, channels, _ = table.shape
        rows, columns = (height + 1) // 2, (width + 1) // 2
        self.mean = np.broadcast_to(mean, (rows, columns, channels))
        self._table = table
        # Windows are real, so half the frequencies across are enough, counted twice.
        self._down = _waves(height, np.arange(rows), height)
        self._across = _waves(columns, np.arange(columns), width)
        twice = np.where(np.arange(columns), 2, 1).astype(np.float32) / (height * width)
        self._back_down, self._back_across = self._down.conj().T, self._across.conj().T * twice

        dy, dx = np.arange(1 - rows, rows), np.arange(1 - columns, columns)

        def spectrum(values: Floats) -> Spectrum:
            waves, flat = _waves(columns, -dx, width), values.reshape(height, width, -1)
            across = np.empty((height, columns, flat.shape[2]), np.complex64)
            across.real, across.imag = waves.real.copy() @ flat, waves.imag.copy() @ flat
            whole = _waves(height, -dy, height) @ across.reshape(height, -1)
            return whole.reshape(height, columns, *values.shape[2:])

        self._spectrum = spectrum(table)
        # Each channel's own power spectrum, tapered so that it is positive, preconditions.
        taper = np.outer(1 - abs(dy) / rows, 1 - abs(dx) / columns).astype(np.float32)
        power = spectrum(np.diagonal(table, axis1=2, axis2=3) * taper[..., np.newaxis]).real
        self._power = np.maximum(power, 0)[..., np.newaxis]

    def _filter(self, stack: Floats, apply: Callable[[Spectrum], Spectrum]) -> Floats:
        """Apply a function of the spectrum to (rows, columns, channels, n) windows."""
        rows, columns = stack.shape[:2]
        spectra = self._down @ (self._across @ stack.reshape(rows, columns, -1)).reshape(rows, -1)
        filtered = apply(spectra.reshape(-1, *stack.shape[1:]))
        back = (self._back_down @ filtered.reshape(len(spectra), -1)).reshape(rows, columns, -1)
        return np.asarray((self._back_across @ back).real.reshape(stack.shape))

    def _times(self, stack: Floats) -> Floats:
        return self._filter(stack, lambda spectra: self._spectrum @ spectra)

    def _each(self, windows: Floats, function: Callable[[Floats], Floats]) -> Floats:
        stack = np.moveaxis(windows.reshape(-1, *self.mean.shape), 0, -1)
        result = function(np.ascontiguousarray(stack, dtype=np.float32))
        return np.ascontiguousarray(np.moveaxis(result, -1, 0)).reshape(windows.shape)

    def dot(self, windows: Floats) -> Floats:
        return self._each(windows, self._times)

    def solve(self, windows: Floats, ridge: float, *, tikhonov: bool = False) -> Floats:
        # Squaring the covariance squares its condition number.
        return self._solve(windows, ridge, tikhonov, _TOLERANCE / 60 if tikhonov else _TOLERANCE)

    def solve_roughly(self, windows: Floats, ridge: float) -> Floats:
        return self._solve(windows, ridge, False, _ROUGH)

    def _solve(self, windows: Floats, ridge: float, tikhonov: bool, tolerance: float) -> Floats:
        shift = np.float32(ridge**2 if tikhonov else ridge)
        inverse = 1 / ((self._power**2 if tikhonov else self._power) + shift)

        def system(stack: Floats) -> Floats:
            return self._times(self._times(stack) if tikhonov else stack) + shift * stack

        def precondition(stack: Floats) -> Floats:
            return self._filter(stack, lambda spectra: spectra * inverse)

        wanted = self.dot(windows) if tikhonov else windows
        return self._each(wanted, partial(_conjugate_gradients, system, precondition, tolerance))

    def matrix(self) -> Floats:
        return self._matrix(*self.mean.shape[:2])

    def corner(self, side: int) -> Floats:
        return self._matrix(side, side)

    def _matrix(self, height: int, width: int) -> Floats:
        rows, columns, channels = self.mean.shape
        y, x = np.divmod(np.arange(height * width), width)
        blocks = self._table[y - y[:, np.newaxis] + rows - 1, x - x[:, np.newaxis] + columns - 1]
        return np.asarray(blocks.swapaxes(1, 2).reshape(len(y) * channels, -1))


def _conjugate_gradients(
    system: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    tolerance: float,
    wanted: Floats,
) -> Floats:
    """Solve for each of the right-hand sides, which lie along the last axis."""

    def inner(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.einsum("yxcn,yxcn->n", first, second) + np.float32(1e-30))

    solution, residual = np.zeros_like(wanted), wanted.copy()
    direction = precondition(residual)
    size = inner(residual, direction)
    enough = tolerance**2 * size + np.float32(1e-30)
    for _ in range(_MOST_STEPS):
        if np.all(size <= enough):
            break
        image = system(direction)
        step = size / inner(direction, image)
        solution += step * direction
        residual -= step * image
        preconditioned = precondition(residual)
        size, last = inner(residual, preconditioned), size
        direction = preconditioned + size / last * direction
    return solution
