"""Choose a picture's regions, and store each one's embedding in four bits a channel."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lookalike import Arrays, Bytes, Floats, Ints, inner_kernel, kernel, suppress

MOST_REGIONS = 40
_OVERLAP = 0.8  # a thing's part and its whole are both kept, as either may be the query
_THINNEST = 1e-3
_RIDGE = 5.0
"""Added to every variance, in mean variances. Less lets noise in, and more gains nothing."""
_MIDDLE = 7.5  # of the sixteen codes


class Regions(NamedTuple):
    """What the network says of a picture."""

    boxes: Floats
    """(n, 4) x, y, width and height, as shares of its sides."""
    embeddings: Floats
    """(n, channels), of length 1."""
    shifts: Floats
    scales: Floats
    """Words with the embedding t get the logit (embedding . t + shift) * scale."""

    def objectness(self, background: Floats) -> Floats:
        """Return how unlike the mean of all patches each is. Most patches show no object."""
        return np.asarray(-self.embeddings @ background)

    def chosen(self, background: Floats) -> "Regions":
        """Return the distinct regions that are likeliest to be objects."""
        seen = np.flatnonzero(self.boxes[:, 2:].min(axis=1) > _THINNEST)
        merits = self.objectness(background)[seen]
        kept: Ints = seen[suppress(self.boxes[seen], merits, _OVERLAP, MOST_REGIONS)]
        return Regions(*(column[kept] for column in self))


def unit(vectors: Floats) -> Floats:
    """Return vectors, along the last axis, at length 1."""
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def fit_vocabulary(pictures: Iterable[Regions]) -> Arrays:
    """Return the direction of the background, and the Gaussian of the regions that are kept."""
    every = list(pictures)
    background = unit(np.mean([each.embeddings.mean(axis=0) for each in every], axis=0))
    sample = np.concatenate([each.chosen(background).embeddings for each in every])
    variances, axes = np.linalg.eigh(np.cov(sample, rowvar=False, bias=True))
    # A small sample leaves directions unseen, in which other pictures will vary.
    variances = variances + variances.mean() * len(variances) / len(sample) + 1e-9
    return {
        "background": background,
        "mean": sample.mean(axis=0),
        "axes": axes.astype(np.float16),
        "deviations": np.sqrt(variances).astype(np.float32),
    }


class Space:
    """A vocabulary at work. Rows hold *standard* vectors: each principal channel has variance 1.

    Likeness is the cosine of *whitened* vectors, (Σ + λI)^-½ (embedding - mean).
    """

    def __init__(self, vocabulary: Arrays) -> None:
        self.background, self.mean = vocabulary["background"], vocabulary["mean"]
        self._axes, self._deviations = vocabulary["axes"].astype("f4"), vocabulary["deviations"]
        variances = self._deviations**2
        self.gains = np.sqrt(variances / (variances + _RIDGE * variances.mean()))
        """From a standard vector to a whitened one."""

    def standard(self, embeddings: Floats) -> Floats:
        """Return embeddings as standard vectors."""
        return np.asarray((embeddings - self.mean) @ self._axes / self._deviations)

    def weights_for(self, embedding: Floats) -> Floats:
        """Return w such that w . standard(e) is embedding . (e - mean)."""
        return np.asarray(embedding @ self._axes * self._deviations)

    def columns(self, regions: Regions) -> Arrays:
        """Return regions as rows."""
        standard = self.standard(regions.embeddings)
        steps = np.abs(standard).max(axis=1, keepdims=True) / _MIDDLE + np.float32(1e-12)
        low, high = np.hsplit(np.rint(standard / steps + _MIDDLE).astype(np.uint8), 2)
        codes = low | high << 4
        return {
            "codes": codes,
            "step": steps[:, 0],
            "length": np.linalg.norm(_unpacked(codes) * steps * self.gains, axis=1),
            "box": regions.boxes.astype(np.float16),
            "objectness": regions.objectness(self.background),
            "shift": regions.shifts,
            "scale": regions.scales,
        }


def standard_vectors(columns: Arrays) -> Floats:
    """Return rows' standard vectors. The channels of most variance come last."""
    return np.asarray(_unpacked(columns["codes"]) * columns["step"][:, np.newaxis])


def directions(columns: Arrays, gains: Floats) -> Floats:
    """Return rows' whitened vectors, at length 1."""
    return unit(_unpacked(columns["codes"]) * gains)


def _unpacked(codes: Bytes) -> Floats:
    return np.hstack([codes & 15, codes >> 4]) - np.float32(_MIDDLE)


def products(columns: Arrays, weights: Floats) -> Floats:
    """Return (k, rows): the products of (k, channels) weights with rows' standard vectors."""
    sums = _code_products(columns["codes"], np.array(weights, np.float32, order="C"))
    return np.asarray((sums - _MIDDLE * weights.sum(axis=1, keepdims=True)) * columns["step"])


@kernel
def _code_products(codes: Bytes, weights: Floats) -> Floats:
    sums, half = np.empty((len(weights), len(codes)), np.float32), codes.shape[1]
    for row in range(len(codes)):
        for at in range(len(weights)):
            sums[at, row] = _product(codes[row], weights[at, :half], weights[at, half:])
    return sums


@inner_kernel
def _product(codes: Bytes, low: Floats, high: Floats) -> float:
    total = np.float32(0)
    for at in range(len(codes)):
        total += np.float32(codes[at] & 15) * low[at] + np.float32(codes[at] >> 4) * high[at]
    return float(total)
