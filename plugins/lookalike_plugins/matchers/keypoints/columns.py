"""The columns that an index stores for a picture's keypoints."""

import math

import numpy as np

from lookalike import Arrays, Bytes, Doubles, Floats, Ints

from .budget import Budget
from .detection import STRENGTH
from .extraction import Features, batches, best, find_peaks
from .vocabulary import Tree, encode, nearest_words, project, residuals

PLACES = 1 << 16
"""Steps of `x` across a picture, and of `y` down it."""
SIZES = 16
"""Steps of `size` in an octave. It counts down from the root of the picture's area."""
ANGLES = 256
_BEAM = 3
_BOLD = 12
"""The strength of a peak in print or pen, as `detect` measures it."""
_RARITY = 2
_SQUARE = 64
_EVEN = 8
"""Each square of the examined picture keeps so many of its best, however common their words."""


def columns_of(pixels: Bytes, budget: Budget, vocabulary: Arrays) -> Arrays:
    """Return the rows for RGB pixels.

    Where bold peaks alone would fill the budget, as on a page of text, more are described than
    are kept, and most rows go to words that are rare in the picture.
    """
    height, width = budget.height, budget.width
    peaks = find_peaks(pixels, height, width)
    bold = sum(int(np.count_nonzero(each.found[:, STRENGTH] > _BOLD)) for each in peaks)
    described, most = budget.counts(bold)
    parts = [_encoded(batch, height, width, vocabulary) for batch in batches(peaks, described)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    merits, words = columns.pop("merit"), columns["word"]
    if len(words) <= most:
        return columns
    x, y = (
        columns[name] * (side / PLACES) // _SQUARE for name, side in (("x", width), ("y", height))
    )
    claims = merits / (1 + np.bincount(words)[words]) ** _RARITY
    kept = best(np.where(_ranks(y * width + x, merits) < _EVEN, np.inf, claims), most)
    return {name: column[kept] for name, column in columns.items()}


def _ranks(squares: Doubles, merits: Floats) -> Ints:
    """Return how many have more merit in the same square."""
    order = np.argsort(squares + 1 / (2 + merits.astype(np.float64)), kind="stable")
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(squares[order], squares[order])
    return ranks


def _encoded(features: Features, height: int, width: int, vocabulary: Arrays) -> Arrays:
    tree, vectors = Tree.of(vocabulary), project(features.descriptors, vocabulary)
    words, _ = nearest_words(vectors, tree, _BEAM, 1)
    signs, large, steps = encode(residuals(vectors, words, tree).reshape(vectors.shape))
    x, y, sigmas, angles = features.frames.T
    return {
        "merit": features.merits,
        "word": words[:, 0].astype(np.uint16),
        "signs": signs,
        "large": large,
        "step": steps,
        "x": (x * (PLACES / width)).astype(np.uint16),
        "y": (y * (PLACES / height)).astype(np.uint16),
        "size": np.rint(SIZES * np.log2(math.sqrt(height * width) / sigmas)).astype(np.uint8),
        "angle": (np.rint(angles * (ANGLES / math.tau)) % ANGLES).astype(np.uint8),
    }
