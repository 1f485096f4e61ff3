"""The pictures that stand for a collection, and whether statistics from elsewhere suit them."""

import numpy as np

from lookalike.arrays import Table
from lookalike.background.choosing import choose_statistics
from lookalike.background.gaussian import Statistics
from lookalike.cpus import serial_blas
from lookalike.errors import DamageError, LookalikeError
from lookalike.progress import silent
from lookalike.search.scope import Scope

_SAMPLE_CELLS = 5_000_000
_USUAL_CHANNELS = 32  # the work grows with the square of the channels, so more get fewer cells
_MIXER = 0x61C8864680B583EB  # scatters the pages of one file
_WINDOWS, _TEMPLATES = 256, 32
_COPY = 5.0  # no response counts for more, so that repeated pictures do not decide
_MOST_SPREAD = 1.4  # photographs give 1, line drawings 2, and pages of text 3


def representatives(scope: Scope, pictures: int | None = None) -> Table:
    """Return rows of `Scope.table`: so many, or by default enough for five million cells.

    They are chosen by a hash of their content, so most changes to a large collection leave them be.
    """
    table = scope.table
    ranked = table.take(np.argsort(table["digest"] + table["page"] * _MIXER, kind="stable"))
    cells = _SAMPLE_CELLS * min(_USUAL_CHANNELS / scope.snapshot.codec.channels, 1) ** 2
    return ranked[: pictures or np.searchsorted(np.cumsum(ranked["cells"]), cells) + 1]


def generic_suits(scope: Scope) -> bool:
    """Return whether chance scores about as low in these pictures as the shipped statistics say."""
    generic = choose_statistics(scope.snapshot, "generic", 1, silent)
    try:
        with serial_blas:
            return chance_spread(scope, generic) <= _MOST_SPREAD
    except DamageError:
        raise
    except LookalikeError:  # no picture is large enough to tell by
        return True


def chance_spread(scope: Scope, statistics: Statistics) -> float:
    """Return the root mean square response of random windows to templates made from others.

    Responses are in standard deviations, so it is 1 if the statistics are the collection's.
    """
    from lookalike.search.sampling import sample_windows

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
