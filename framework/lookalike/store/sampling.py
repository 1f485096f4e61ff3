"""Draw windows at random, fairly across a collection."""

from collections.abc import Callable

import numpy as np

from lookalike.core.arrays import Doubles, Flags, Ints, Shape, Table
from lookalike.core.candidates import WINDOW, groups, make_windows
from lookalike.core.errors import LookalikeError
from lookalike.store.scope import Scope
from lookalike.store.segment import OWNER, Segment
from lookalike.store.windows import positions

Population = Callable[[Segment, Ints, Shape], Table | None]


def sample_windows(
    scope: Scope, shape: Shape, count: int, seed: int, considered: Population | None = None
) -> Table:
    """Return about `count` windows: equally many from each picture, and uniform within one.

    They come from a searcher's own population if there is one, or else from the whole grid.
    A picture too small for the shape gives none.
    """
    rows = scope.shuffled(seed)
    rows = rows[np.arange(count) % len(rows)]
    draws = np.random.default_rng(seed).random(count)
    sample, found = np.zeros(count, WINDOW), np.zeros(count, bool)
    for number, at in groups(rows["segment"]):
        segment, pictures = scope.layer.segments[number], rows["picture"][at]
        population = considered(segment, np.unique(pictures), shape) if considered else None
        if population is None:
            padding = scope.layer.traits.padding
            found[at], drawn = _from_grid(segment, pictures, draws[at], shape, padding)
        else:
            population = population[np.argsort(population["level"], kind="stable")]
            owners = segment.levels[population["level"], OWNER]
            first, last = (np.searchsorted(owners, pictures, side) for side in ("left", "right"))
            found[at] = first < last
            drawn = population[(first + draws[at] * (last - first)).astype(np.int64)[found[at]]]
        sample[at[found[at]]] = drawn
    sample["segment"], sample["picture"] = rows["segment"], rows["picture"]
    if not found.any():
        raise LookalikeError(
            f"No indexed picture is large enough for a template of {shape[1]}×{shape[0]} cells."
            " Draw a less elongated box."
        )
    return sample[found]


def _from_grid(
    segment: Segment, pictures: Ints, draws: Doubles, shape: Shape, padding: int
) -> tuple[Flags, Table]:
    down, across = positions(segment.levels, shape, padding)
    before = np.concatenate([[0], np.cumsum(down * across)])
    rows = segment.pictures[pictures]
    first, last = before[rows["level"]], before[rows["level"] + rows["levels"]]
    places = (first + (draws * (last - first)).astype(np.int64))[first < last]
    levels = np.searchsorted(before, places, "right") - 1
    y, x = np.divmod(places - before[levels], across[levels])
    return first < last, make_windows(0, levels, y - padding, x - padding, np.zeros(len(levels)))
