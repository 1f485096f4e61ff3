"""The columns that an index stores for a picture's keypoints."""

import math

import numpy as np

from lookalike import Arrays

from .extraction import Features
from .vocabulary import Tree, encode, nearest_words, project, residuals

PLACES = 1 << 16
"""Steps of `x` across a picture, and of `y` down it."""
SIZES = 16
"""Steps of `size` in an octave. It counts down from the root of the picture's area."""
ANGLES = 256
_BEAM = 3


def columns_of(features: Features, height: int, width: int, vocabulary: Arrays) -> Arrays:
    """Return the rows of keypoints in a picture that was examined at this size."""
    tree, vectors = Tree.of(vocabulary), project(features.descriptors, vocabulary)
    words, _ = nearest_words(vectors, tree, _BEAM, 1)
    signs, large, steps = encode(residuals(vectors, words, tree).reshape(vectors.shape))
    x, y, sigmas, angles = features.frames.T
    return {
        "word": words[:, 0].astype(np.uint16),
        "signs": signs,
        "large": large,
        "step": steps,
        "x": (x * (PLACES / width)).astype(np.uint16),
        "y": (y * (PLACES / height)).astype(np.uint16),
        "size": np.rint(SIZES * np.log2(math.sqrt(height * width) / sigmas)).astype(np.uint8),
        "angle": (np.rint(angles * (ANGLES / math.tau)) % ANGLES).astype(np.uint8),
    }
