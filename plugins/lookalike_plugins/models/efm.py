"""The Enhanced Fisher Model of Banerji and Sinha, *EFM-HOG*."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lookalike import Background, Doubles, Floats, LookalikeError, Model, Template, View, option
from lookalike_plugins.models.linear import flat

NEAREST, FARTHEST = 0.008, 0.04
"""Ranks 1,000 and 5,000 among the paper's 126,000 windows."""


def jittered(query: View, jitter: float) -> Floats:
    """Return each positive as it is, then moved in eight directions, enlarged and shrunk."""
    shifts = itertools.product((0, -jitter, jitter), repeat=2)
    moved = [query.positives((right, down)) for right, down in shifts]
    return np.concatenate([*moved, *(query.positives(zoom=1 + by) for by in (jitter, -jitter))])


def middle_distance(sample: Floats, window: Floats, count: int) -> Floats:
    """Return `count` of (n, d) windows, spread evenly over the paper's band of distances."""
    order = np.argsort(np.vecdot(sample, sample) - 2 * (sample @ window), kind="stable")
    return sample[order[(np.linspace(NEAREST, FARTHEST, count) * len(sample)).astype(np.int64)]]


def efm_weights(
    positives: Floats,
    negatives: Floats,
    energy: float,
    magnitude: float,
    metric: Callable[[Doubles], Floats] | None = None,
) -> Floats:
    """Return the (d,) direction that tells two sets of (n, d) windows apart.

    energy : the share of the variance that the principal components should hold
    magnitude : a component is dropped for each within-class eigenvalue under this times the mean
    metric : multiplies (n, d) rows by a matrix M, for PCA under the product x' M y
    The positives' mean lies 1 above the negatives', unless nothing tells them apart: then w is 0.
    """
    from scipy.linalg import eigh, eigvalsh

    centred = np.concatenate([positives, negatives]).astype(np.float64)
    centred -= centred.mean(axis=0)
    # There are far fewer windows than dimensions, so PCA is quickest on their products.
    mapped = metric(centred) if metric else centred
    products = centred @ mapped.T
    variances, vectors = eigh((products + products.T) / 2)
    variances, vectors = variances[::-1], vectors[:, ::-1]
    held = np.cumsum(variances)
    most = min(np.sum(held < energy * held[-1]) + 1, np.sum(variances > 1e-9 * held[-1]))
    spreads = np.sqrt(variances[:most])
    classes = np.split(vectors[:, :most] * spreads, [len(positives)])
    gap = classes[0].mean(axis=0) - classes[1].mean(axis=0)
    if not gap @ gap > 1e-12:
        return np.zeros(centred.shape[1], np.float32)
    residues = np.concatenate([members - members.mean(axis=0) for members in classes])
    within = residues.T @ residues + 1e-9 * held[-1] * np.eye(most)
    values = eigvalsh(within)
    size = max(int(np.sum(values >= magnitude * values.mean())), 1)
    gap = gap[:size]
    # Diagonalise both scatters at once. Two classes leave one direction that separates.
    direction = eigh(np.outer(gap, gap), within[:size, :size])[1][:, -1]
    direction /= direction @ gap
    return np.asarray(vectors[:, :size] @ (direction / spreads[:size]) @ mapped, np.float32)


@dataclass(frozen=True)
class Efm(Model):
    """Fisher's discriminant after PCA, between shifted copies of the query and its neighbours."""

    name = "efm"

    literal: bool = option(False, "as in the paper: no whitening, and a distance for a score")
    jitter: float | None = option(
        None, "how far the box is moved and scaled: 0.025, or 0.05 if literal", low=0, high=0.5
    )
    negatives: int = option(110, "how many windows stand for the background", low=2, high=1000)
    energy: float = option(0.9, "the share of the variance that PCA keeps", low=0.01, high=1)
    magnitude: float = option(
        0.1, "within-class eigenvalues under this share of the mean are noise", low=0, high=1
    )
    seed: int = option(0, "draws the sample that the negatives come from", low=0)

    def fit(self, query: View, background: Background) -> Template:
        # A whitened template is sharp, and shifts of nearly a cell would blur it.
        usual = 0.05 if self.literal else 0.025
        positives = jittered(query, usual if self.jitter is None else self.jitter)
        sample = background.sample(math.ceil(self.negatives / (FARTHEST - NEAREST)), self.seed)
        original = query.positives().mean(axis=0)
        drawn = middle_distance(flat(sample), original.ravel(), self.negatives)
        negatives = np.concatenate([drawn, flat(query.negatives())])

        # A hundred windows cannot show how thousands of dimensions vary, and the background does.
        def whitened(rows: Doubles) -> Floats:
            windows = rows.astype(np.float32).reshape(-1, *original.shape)
            return flat(background.gaussian.solve_roughly(windows, background.ridge))

        metric = None if self.literal else whitened
        weights = efm_weights(flat(positives), negatives, self.energy, self.magnitude, metric)
        if not weights.any():
            raise LookalikeError(
                "The model 'efm' finds nothing that sets the query apart from the collection."
                " Index more varied pictures, or use `model='whitening'`."
            )
        if not self.literal:  # distances to a target would favour the query's smaller templates
            return replace(background.calibrate(weights), luck=None)
        target = float(np.mean(flat(positives) @ weights))
        return Template(weights.reshape(original.shape), target=target)
