"""The evidence for a pose, as the score of a calibrated template."""

import math

import numpy as np
from numpy.typing import NDArray

from lookalike import Doubles

_INDEPENDENCE = 0.2
"""The share of the evidence that counts. Neighbours see the same strokes, and agree together."""
_UPRIGHT = 0.5
"""The share of copies that are upright. The rest lie at any angle."""
_TILT = 0.2
"""The standard deviation of an upright copy's angle, in radians."""
_MIRRORED = 1 / 3
"""The odds that a copy is mirrored."""

_SCORES = np.linspace(0, 16, 200) ** 2
# Minus the logarithm of a standard normal's tail, by a close bound on Mills's ratio.
_SURPRISES = _SCORES**2 / 2 + np.log(
    np.sqrt(np.pi / 2) * (_SCORES + np.sqrt(_SCORES**2 + 8 / np.pi))
)


def scores_of(evidence: Doubles, linear: Doubles, mirrored: NDArray[np.bool_]) -> Doubles:
    """Return standard deviations, or 0 where chance is the likelier.

    Chance reaches a Bayes factor B with a probability under 1 / B. The score is the point beyond
    which a standard normal has a tail of 1 / (1 + B).

    evidence : log-likelihood ratios
    linear : (n, 2, 2), the poses' linear parts after any mirroring
    """
    angles = np.arctan2(linear[:, 1, 0] - linear[:, 0, 1], linear[:, 0, 0] + linear[:, 1, 1])
    upright = math.sqrt(math.tau) / _TILT * np.exp(-0.5 * (angles / _TILT) ** 2)
    prior = (1 - _UPRIGHT + _UPRIGHT * upright) * np.where(mirrored, _MIRRORED, 1)
    surprises = np.logaddexp(0, _INDEPENDENCE * evidence + np.log(prior))
    return np.asarray(np.interp(surprises, _SURPRISES, _SCORES))
