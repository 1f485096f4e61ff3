"""How well statistics suit a collection."""

import numpy as np

from lookalike.compute.threads import serial_blas
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.statistics.gaussian import Statistics
from lookalike.store.sampling import sample_windows
from lookalike.store.scope import Scope

_WINDOWS, _TEMPLATES = 512, 32
_COPY = 5.0  # no response counts for more, so that repeated pictures do not decide


def chance_spread(scope: Scope, statistics: Statistics) -> float:
    """Return the root mean square response of random windows to templates made from others.

    Responses are in standard deviations, so it should be 1. Blank windows are left out, as nobody
    looks for them, and it is taken to be 1 if there are too few others to tell.
    """
    traits = scope.layer.traits
    shape = (min(round(traits.smallest_object), traits.longest_side),) * 2
    try:
        windows = scope.cut(sample_windows(scope, shape, _WINDOWS, 0), shape)
    except DamageError:
        raise
    except LookalikeError:  # no picture is large enough
        return 1.0
    inner = windows[:, 1:-1, 1:-1]  # the edge may be padding
    windows = windows[inner.var(axis=(1, 2)).sum(axis=1) > traits.ridge]
    if len(windows) < _TEMPLATES:
        return 1.0
    with serial_blas:
        gaussian = statistics.gaussian(shape)
        offsets = windows - gaussian.mean
        normals = gaussian.solve_roughly(offsets[:_TEMPLATES], traits.ridge)
        variances = np.sum(normals * gaussian.dot(normals), axis=(1, 2, 3))
        squares = np.tensordot(offsets, normals, ([1, 2, 3], [1, 2, 3])) ** 2 / variances
    np.fill_diagonal(squares, 0)
    return float(np.sqrt(np.minimum(squares, _COPY**2).mean()))
