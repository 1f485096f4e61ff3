"""Equations 4 and 5 of Gharbi et al. (2012): the background's covariance, plus a few windows."""

from dataclasses import dataclass

import numpy as np

from lookalike import Background, Doubles, Floats, Gaussian, View, option
from lookalike_plugins.models.linear import Linear, flat


def least_squares(
    gaussian: Gaussian, share: float, ridge: float, rows: Floats, targets: Doubles
) -> Floats:
    """Return the w that minimises w' (share S + ridge I) w + |R w - targets|^2.

    rows : R, as (n, rows, columns, channels)
    By Woodbury's identity w = A^-1 R' (I + R A^-1 R')^-1 targets, so A is never formed.
    """
    solved = gaussian.solve(rows, ridge / share) / share
    products = flat(rows).astype(np.float64) @ flat(solved).T
    mix = np.linalg.solve(np.eye(len(rows)) + products, targets)
    return np.tensordot(mix, solved, 1).astype(np.float32)


def negative_class(gaussian: Gaussian, negatives: Floats) -> tuple[Floats, Doubles]:
    """Return the background's mean followed by the marked negatives, and the share of each.

    Marked negatives, if there are any, make up half of the class.
    """
    count = len(negatives)
    shares = np.array([count, *[1] * count]) / (2 * count) if count else np.ones(1)
    return np.concatenate([gaussian.mean[np.newaxis], negatives]), shares


def _weighted(windows: Floats, shares: Doubles) -> Floats:
    """Return the rows R for which R'R is the windows' weighted sum of outer products."""
    return np.asarray(windows * np.sqrt(shares).reshape(-1, 1, 1, 1), np.float32)


def balanced_weights(
    positives: Floats,
    negatives: Floats,
    gaussian: Gaussian,
    ridge: float,
    origin: Floats | float = 0,
) -> Floats:
    """Return w = (ridge I + q q' + mean mean' + S)^-1 (q - mean), with q q' and q averaged.

    origin : what is first taken off q and the mean
    """
    others, other_shares = negative_class(gaussian, negatives)
    shares = np.concatenate([np.full(len(positives), 1 / len(positives)), other_shares])
    signs = np.repeat([1, -1], [len(positives), len(others)])
    rows = _weighted(np.concatenate([positives, others]) - origin, shares)
    return least_squares(gaussian, other_shares[0], ridge, rows, signs * np.sqrt(shares))


def lda_weights(positives: Floats, negatives: Floats, gaussian: Gaussian, ridge: float) -> Floats:
    """Return w along (S1 + S2 + ridge I)^-1 (mean2 - mean1), where class 2 is the positives."""
    others, other_shares = negative_class(gaussian, negatives)
    centre, other_centre = positives.mean(axis=0), np.average(others, 0, other_shares)
    # Adding the outer product of the means' difference to the matrix changes only w's length.
    offsets = np.concatenate([[centre - other_centre], positives - centre, others - other_centre])
    shares = np.concatenate([[1], np.full(len(positives), 1 / len(positives)), other_shares])
    rows, targets = _weighted(offsets, shares), np.eye(1, len(offsets))[0]
    return least_squares(gaussian, other_shares[0], ridge, rows, targets)


@dataclass(frozen=True)
class Balanced(Linear):
    """The exemplar SVM in closed form, with a squared hinge and classes of equal weight."""

    name = "balanced"

    ridge: float | None = option(
        None, "half of the paper's lambda; by default, one that suits the mean", low=1e-4, high=1e6
    )
    literal: bool = option(False, "as in the paper: features are not centred")

    def weights(self, query: View, background: Background) -> Floats:
        gaussian = background.gaussian
        # There is no bias, so unless features are centred, w is spent on pushing the mean to -1.
        origin = np.zeros_like(gaussian.mean) if self.literal else gaussian.mean
        mean = gaussian.mean - origin
        # With this much, windows stay inside the margin, as the closed form assumes.
        ridge = self.ridge or background.ridge + float(np.vdot(mean, mean))
        return balanced_weights(query.positives(), query.negatives(), gaussian, ridge, origin)


@dataclass(frozen=True)
class Lda(Linear):
    """Fisher's discriminant between two Gaussians: the positives' and the background's."""

    name = "lda"

    ridge: float | None = option(
        None, "the regularisation; by default, the feature's", low=1e-4, high=1e6
    )

    def weights(self, query: View, background: Background) -> Floats:
        ridge = self.ridge or background.ridge
        return lda_weights(query.positives(), query.negatives(), background.gaussian, ridge)
