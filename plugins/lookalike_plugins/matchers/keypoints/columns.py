"""The columns that an index stores for a picture's keypoints."""

import math

import numpy as np

from lookalike import Arrays, Bytes

from .budget import most_rows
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
_PEAKS_FOR_A_BOLD_ONE = 1.2
_MOST_SURPLUS = 6
_PLAIN_SHARE = 0.25
_RARITY = 2


def columns_of(pixels: Bytes, height: int, width: int, vocabulary: Arrays) -> Arrays:
    """Return the rows for RGB pixels that are examined at this size.

    Where bold peaks alone would fill the budget, as on a page of text, more are described than
    are kept, and most rows go to words that are rare in the picture.
    """
    peaks, most = find_peaks(pixels, height, width), most_rows(height * width)
    bold = sum(np.count_nonzero(each.found[:, STRENGTH] > _BOLD) for each in peaks)
    described = int(np.clip(_PEAKS_FOR_A_BOLD_ONE * bold, most, _MOST_SURPLUS * most))
    parts = [_encoded(batch, height, width, vocabulary) for batch in batches(peaks, described)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    merits, words = columns.pop("merit"), columns["word"]
    plain = best(merits, math.ceil(_PLAIN_SHARE * most))
    kept = best(np.where(plain, np.inf, merits / (1 + np.bincount(words)[words]) ** _RARITY), most)
    return {name: column[kept] for name, column in columns.items()}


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
