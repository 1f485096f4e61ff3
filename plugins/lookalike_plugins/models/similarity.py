"""Plain measures of likeness, in the feature's own space and in the whitened one."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lookalike import Background, Floats, Gaussian, Model, Template, View, option
from lookalike_plugins.models.linear import Linear, flat

_FEW_WINDOWS = 32
"""Fewer than these are solved for directly, which is quicker than factoring the covariance."""


@dataclass(frozen=True)
class Dot(Linear):
    """The dot product with the query, without whitening: a baseline."""

    name = "dot"

    centred: bool = option(True, "take the mean window off first, or busy texture beats a copy")

    def weights(self, query: View, background: Background) -> Floats:
        window = query.positives().mean(axis=0)
        return np.asarray(window - background.gaussian.mean if self.centred else window)


@dataclass(frozen=True)
class Euclidean(Model):
    """-|x - q|^2 a cell on raw features: a baseline."""

    name = "euclidean"

    def fit(self, query: View, background: Background) -> Template:
        window, cells = query.positives().mean(axis=0), query.shape[0] * query.shape[1]
        bias = -float(np.vdot(window, window)) / cells
        return Template(2 * window / cells, bias=bias, norm=1 / cells)


@lru_cache(4)
def _factor(gaussian: Gaussian, ridge: float) -> Floats:
    """Return the lower Cholesky factor of S + ridge I."""
    import scipy.linalg

    matrix = np.array(gaussian.matrix(), order="F")
    matrix[np.diag_indices_from(matrix)] += ridge
    return np.asarray(scipy.linalg.cholesky(matrix, lower=True, overwrite_a=True))


def whitened_energies(offsets: Floats, gaussian: Gaussian, ridge: float) -> Floats:
    """Return x' (S + ridge I)^-1 x for each of (n, rows, columns, channels) offsets x."""
    if len(offsets) < _FEW_WINDOWS:
        return np.asarray(np.vecdot(flat(offsets), flat(gaussian.solve(offsets, ridge))))
    import scipy.linalg

    white = scipy.linalg.solve_triangular(
        _factor(gaussian, ridge), flat(offsets).T, lower=True, check_finite=False
    )
    return np.asarray(np.vecdot(white.T, white.T))


@dataclass(frozen=True)
class Whitened(Model):
    """A measure that needs each window whitened. No searcher scans that, so it re-ranks."""

    ridge: float | None = option(
        None, "the regularisation; by default, the feature's", low=1e-3, high=1e6
    )


@dataclass(frozen=True)
class WhitenedEuclidean(Whitened):
    """The Mahalanobis distance to the query, squared and negated, a cell."""

    name = "whitened-euclidean"

    def fit(self, query: View, background: Background) -> Template:
        gaussian, ridge = background.gaussian, self.ridge or background.ridge
        window, cells = query.positives().mean(axis=0), query.shape[0] * query.shape[1]

        def rescore(windows: Floats) -> Floats:
            return np.asarray(-whitened_energies(windows - window, gaussian, ridge) / cells)

        # The distance has a linear part, and the window's whitened energy. For the shortlist that
        # is taken as a multiple of its raw energy, or the flat windows that it favours would be
        # left out.
        sample = background.sample(_FEW_WINDOWS - 1)
        white = whitened_energies(sample - gaussian.mean, gaussian, ridge).sum()
        norm = float(white / (np.vdot(sample, sample) + 1e-12))
        normal = gaussian.solve(window - gaussian.mean, ridge)
        bias = -float(np.vdot(normal, window + gaussian.mean))
        weights = np.asarray(2 * normal / cells, np.float32)
        return Template(weights, bias / cells, norm / cells, rescore=rescore)


@dataclass(frozen=True)
class WhitenedCosine(Whitened):
    """The cosine of the angle to the query in whitened space, times the root of its cells."""

    name = "whitened-cosine"

    def fit(self, query: View, background: Background) -> Template:
        gaussian, ridge = background.gaussian, self.ridge or background.ridge
        offset = query.positives().mean(axis=0) - gaussian.mean
        normal = gaussian.solve(offset, ridge)
        normal /= np.sqrt(np.vdot(normal, offset) + np.float32(1e-12))
        # Chance gives a smaller template larger cosines, in inverse proportion to this.
        side = np.float32(np.sqrt(query.shape[0] * query.shape[1]))

        def rescore(windows: Floats) -> Floats:
            offsets = windows - gaussian.mean
            lengths = np.sqrt(whitened_energies(offsets, gaussian, ridge) + np.float32(1e-12))
            return np.asarray(side * (flat(offsets) @ normal.ravel()) / lengths)

        return Template(normal, -float(np.vdot(normal, gaussian.mean)), rescore=rescore)
