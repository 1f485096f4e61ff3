"""The background's covariance: its spectrum, and what is unusual under it."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from lookalike.core.arrays import Bytes, Floats
from lookalike.core.errors import LookalikeError
from lookalike.search.examination import Examination
from lookalike.statistics.gaussian import Gaussian

MOST_DIMENSIONS = 8192
_PATCH = 3
"""Cells along the side of the windows whose uniqueness is measured."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A covariance's eigenvalues, largest first, and their windows."""

    values: Floats
    vectors: Floats
    """(values, rows, columns, channels), of unit length."""

    @classmethod
    def of(cls, gaussian: Gaussian) -> "Spectrum":
        """Return the spectrum of a background's windows. It takes seconds."""
        from scipy.linalg import eigh

        values, vectors = eigh(_matrix(gaussian), driver="evd")
        vectors *= np.where(vectors.T @ gaussian.mean.ravel() < 0, -1, 1)  # either sign would do
        return cls(np.maximum(values[::-1], 0), vectors.T[::-1].reshape(-1, *gaussian.mean.shape))

    @property
    def energy(self) -> Floats:
        """The share of the variance in the first 1, 2, ... eigenvectors."""
        return np.asarray(np.cumsum(self.values) / max(self.values.sum(), 1e-30))

    def whiten(self, offset: Floats, ridge: float, power: float = 0.5) -> Floats:
        """Return (S + ridge I)^-power times a centred window."""
        amounts = np.tensordot(self.vectors, offset, 3) / (self.values + ridge) ** power
        return np.asarray(np.tensordot(amounts, self.vectors, 1), np.float32)


def _matrix(gaussian: Gaussian) -> Floats:
    if gaussian.mean.size > MOST_DIMENSIONS:
        raise LookalikeError(
            f"This figure needs the whole covariance, and a template of {gaussian.mean.size:,}"
            f" numbers is over the limit of {MOST_DIMENSIONS:,}. Choose another figure."
        )
    return gaussian.matrix()


def mahalanobis(cells: Floats, gaussian: Gaussian, ridge: float, side: int) -> Floats:
    """Return the distance from the mean of each window of side × side cells in a grid.

    The Gaussian is of windows at least that large. Returns (rows - side + 1, columns - side + 1).
    """
    inside = np.zeros(gaussian.mean.shape, bool)
    inside[:side, :side] = True
    covariance = _matrix(gaussian)[np.ix_(inside.ravel(), inside.ravel())]
    whitener = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(len(covariance))))
    windows = np.moveaxis(sliding_window_view(cells, (side, side), (0, 1)), 2, -1)
    offsets = windows.reshape(*windows.shape[:2], -1) - gaussian.mean[inside]
    return np.asarray(np.linalg.norm(offsets @ whitener.T, axis=2), np.float32)


def uniqueness(pixels: Bytes, examination: Examination) -> Floats:
    """Return how unlike the background each pixel's surroundings are, (rows, columns).

    It is the Mahalanobis distance of the small windows there, averaged over an octave of scales.
    """
    feature, background = examination.feature, examination.background
    height, width, _ = pixels.shape
    shapes = feature.traits.shapes(width, height)[: feature.traits.levels_per_octave + 1]
    side, maps = min(_PATCH, *background.gaussian.mean.shape[:2], *shapes[-1]), []
    for cells in feature.pyramid(pixels, shapes):
        principal = cells @ examination.codec.basis
        distances = mahalanobis(principal, background.gaussian, background.ridge, side)
        around = sliding_window_view(np.pad(distances, side - 1, "edge"), (side, side))
        level = Image.fromarray(around.mean(axis=(2, 3)))
        maps.append(np.asarray(level.resize((width, height), Image.Resampling.BICUBIC)))
    return np.asarray(np.mean(maps, axis=0))
