"""Whether statistics from elsewhere describe a collection."""

import numpy as np

from lookalike.background.gaussian import Statistics
from lookalike.errors import LookalikeError
from lookalike.search.sampling import sample_windows
from lookalike.search.scope import Scope

_WINDOWS, _TEMPLATES = 256, 32
_COPY = 5.0  # no response counts for more, so that repeated pictures do not decide
_MOST_SPREAD = 1.4  # photographs give 1, line drawings 2, and pages of text 3


def describes(statistics: Statistics, scope: Scope) -> bool:
    """Return whether chance scores about as low in these pictures as the statistics expect."""
    try:
        return chance_spread(scope, statistics) <= _MOST_SPREAD
    except LookalikeError:  # no picture is large enough to tell by
        return True


def chance_spread(scope: Scope, statistics: Statistics) -> float:
    """Return the root mean square response of random windows to templates made from others.

    Responses are in standard deviations, so it is 1 if the statistics are the collection's.
    """
    traits = scope.snapshot.feature.traits
    side = min(round(traits.smallest_object), traits.longest_side)
    gaussian = statistics.gaussian((side, side))
    offsets = scope.cut(sample_windows(scope, (side, side), _WINDOWS, 0), (side, side))
    offsets -= gaussian.mean
    normals = gaussian.solve_roughly(offsets[:_TEMPLATES], traits.ridge)
    variances = np.sum(normals * gaussian.dot(normals), axis=(1, 2, 3))
    squares = np.tensordot(offsets, normals, ([1, 2, 3], [1, 2, 3])) ** 2 / variances
    np.fill_diagonal(squares, 0)
    return float(np.sqrt(np.minimum(squares, _COPY**2).mean()))
