"""The background's covariance: its spectrum, and what is unusual under it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from lookalike.core.arrays import Bytes, Doubles, Floats
from lookalike.core.errors import LookalikeError
from lookalike.search.examination import Examination
from lookalike.statistics.gaussian import Gaussian

MOST_DIMENSIONS = 8192
_STEPS, _WHITENING_STEPS = 300, 60
_ROUNDING = 1e-6
_PATCH = 3
"""Cells along the side of the windows whose uniqueness is measured."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A covariance's eigenvalues, largest first, and their windows."""

    values: Floats
    vectors: Floats
    """(values, rows, columns, channels), of unit length."""
    ranks: Doubles | None = None
    """If it is estimated, there are fewer vectors than values, and these are their places."""

    @classmethod
    def of(cls, gaussian: Gaussian) -> "Spectrum":
        """Return the spectrum of a background's windows. It takes seconds."""
        from scipy.linalg import eigh

        values, vectors = eigh(_matrix(gaussian), driver="evd")
        return cls(np.maximum(values[::-1], 0), _signed(vectors.T[::-1], gaussian))

    @classmethod
    def estimated(cls, gaussian: Gaussian) -> "Spectrum":
        """Return nearly what `of` does, from a few hundred products with the covariance.

        The leading values and vectors are exact. The other values come from Lanczos quadrature
        (Lin, Saad and Yang 2016), and each of their vectors mixes those of like values.
        """
        size, signs = (
            gaussian.mean.size,
            np.random.default_rng(0).choice([-1, 1], gaussian.mean.shape),
        )
        if size <= 2 * _STEPS:
            return cls.of(gaussian)
        nodes, turn, basis, residual = _lanczos(gaussian, signs.astype(np.float32), _STEPS)
        exact = int(np.argmin(np.append(residual * abs(turn[-1]) < 1e-2 * nodes, False)[:-1]))
        # Each further node stands for its weight's share of the other eigenvalues.
        counts = turn[0, exact:] ** 2 * (size - exact) / np.sum(turn[0, exact:] ** 2)
        ranks = np.append(np.arange(exact), exact + np.cumsum(counts) - counts / 2 - 0.5)
        real = nodes > _ROUNDING * nodes[0]
        logs = np.interp(
            np.arange(size), ranks[real], np.log(nodes[real]), right=None if real.all() else -np.inf
        )
        values = np.exp(logs).astype(np.float32)
        vectors = _signed(turn.T.astype(np.float32) @ basis, gaussian)
        return cls(values, vectors, np.asarray(ranks, np.float64))

    def nearest(self, rank: int) -> Floats:
        """Return the vector that stands for a rank, counted from 0."""
        place = rank if self.ranks is None else abs(self.ranks - rank).argmin()
        return np.asarray(self.vectors[place])

    @property
    def energy(self) -> Floats:
        """The share of the variance in the first 1, 2, ... eigenvectors."""
        return np.asarray(np.cumsum(self.values) / max(self.values.sum(), 1e-30))

    def whiten(self, offset: Floats, ridge: float, power: float = 0.5) -> Floats:
        """Return (S + ridge I)^-power times a centred window. An estimate cannot."""
        amounts = np.tensordot(self.vectors, offset, 3) / (self.values + ridge) ** power
        return np.asarray(np.tensordot(amounts, self.vectors, 1), np.float32)


def _signed(vectors: Floats, gaussian: Gaussian) -> Floats:
    """Return flat vectors as windows. Of the two signs, take the one that is like the mean."""
    vectors *= np.where(vectors @ gaussian.mean.ravel() < 0, -1, 1)[:, np.newaxis]
    return vectors.reshape(-1, *gaussian.mean.shape)


def _lanczos(
    gaussian: Gaussian, start: Floats, steps: int
) -> tuple[Doubles, Doubles, Floats, float]:
    """Return the covariance within a Krylov space, and the length of what leads out of that.

    That is its eigenvalues, largest first; their vectors, as columns; and its basis, as rows.
    """
    basis, diagonal, beside = np.empty((steps, start.size), np.float32), [], list[float]()
    vector, length = start.ravel(), float(np.linalg.norm(start))
    for step in range(min(steps, start.size)):
        basis[step], known = vector / max(length, 1e-30), basis[: step + 1]
        vector = gaussian.dot(basis[step].reshape(start.shape)).ravel()
        diagonal.append(float(vector @ basis[step]))
        for against in (known[-2:], known):  # rounding brings the earlier ones back
            vector = vector - (against @ vector) @ against
        beside.append(length := float(np.linalg.norm(vector)))
        if length <= _ROUNDING * max(diagonal):
            break
    values, turn = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1))
    return np.maximum(values[::-1], 0), turn[:, ::-1], known, length


def whitened(gaussian: Gaussian, offset: Floats, ridge: float, powers: Sequence[float]) -> Floats:
    """Return (S + ridge I)^-power times a centred window, for each power, without forming S."""
    values, turn, basis, _ = _lanczos(gaussian, offset, _WHITENING_STEPS)
    amounts = turn[0] * np.linalg.norm(offset) / (values + ridge) ** np.reshape(powers, (-1, 1))
    return np.asarray((amounts @ turn.T).astype(np.float32) @ basis).reshape(-1, *offset.shape)


def _matrix(gaussian: Gaussian) -> Floats:
    if gaussian.mean.size > MOST_DIMENSIONS:
        raise LookalikeError(
            f"This figure needs the whole covariance, and a template of {gaussian.mean.size:,}"
            f" numbers is over the limit of {MOST_DIMENSIONS:,}. Choose another figure."
        )
    return gaussian.matrix()


def mahalanobis(
    grids: Iterable[Floats], gaussian: Gaussian, ridge: float, side: int
) -> list[Floats]:
    """Return the distance from the mean of each window of side × side cells in some grids.

    The Gaussian is of windows at least that large. Each is (rows - side + 1, columns - side + 1).
    """
    covariance = gaussian.corner(side)
    whitener = np.linalg.inv(np.linalg.cholesky(covariance + ridge * np.eye(len(covariance))))

    def distances(cells: Floats) -> Floats:
        windows = np.moveaxis(sliding_window_view(cells, (side, side), (0, 1)), 2, -1)
        offsets = (windows - gaussian.mean[:side, :side]).reshape(-1, len(whitener))
        lengths = np.linalg.norm(offsets @ whitener.T.astype(np.float32), axis=1)
        return np.asarray(lengths.reshape(windows.shape[:2]))

    return list(map(distances, grids))


def uniqueness(pixels: Bytes, examination: Examination) -> Floats:
    """Return how unlike the background each pixel's surroundings are, (rows, columns).

    It is the Mahalanobis distance of the small windows there, averaged over an octave of scales.
    """
    feature, background = examination.feature, examination.background
    height, width, _ = pixels.shape
    shapes = feature.traits.shapes(width, height)[: feature.traits.levels_per_octave + 1]
    side, maps = min(_PATCH, *background.gaussian.mean.shape[:2], *shapes[-1]), []
    grids = (cells @ examination.codec.basis for cells in feature.pyramid(pixels, shapes))
    for distances in mahalanobis(grids, background.gaussian, background.ridge, side):
        around = sliding_window_view(np.pad(distances, side - 1, "edge"), (side, side))
        level = Image.fromarray(around.mean(axis=(2, 3)))
        maps.append(np.asarray(level.resize((width, height), Image.Resampling.BICUBIC)))
    return np.asarray(np.mean(maps, axis=0))
