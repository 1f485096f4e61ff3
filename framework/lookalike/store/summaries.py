"""A few directions for each picture, which tell what kinds of thing its cells show."""

import threading
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached
from numpy.typing import NDArray

from lookalike.compute.compiler import inner_kernel, kernel
from lookalike.core.arrays import Arrays, Floats, Ints
from lookalike.store.bundles import keep_bundle
from lookalike.store.codec import Codec
from lookalike.store.segment import COLUMNS, ROWS, Segment

_FEWEST, _MOST, _CELLS_EACH = 8, 256, 50
_ROUNDS = 3
_UNIT = 250  # a direction's length in int8; one channel seldom has half of it
_POINTS_EACH = 16


# The queries of a batch ask at once, and one would delete the bundle that another had just stored.
@cached(WeakKeyDictionary(), key=lambda segment: segment, condition=threading.Condition())
def summaries_of(segment: Segment) -> Arrays:
    """Return a segment's `centres`, and each picture's first in `starts`. They are made once."""
    return keep_bundle(segment.path / "summaries", partial(_compute, segment))


def _compute(segment: Segment) -> Arrays:
    areas, channels = segment.levels[:, ROWS] * segment.levels[:, COLUMNS], segment.codec.channels
    centres = [np.empty((0, channels), np.int8)] * len(segment.pictures)
    for picture in np.flatnonzero(segment.held).tolist():
        levels = segment.levels_of(picture)
        count = min(max(areas[levels[0]] // _CELLS_EACH, _FEWEST), _MOST)
        level = min(levels, key=lambda each: abs(areas[each] - _POINTS_EACH * count))
        cells = segment.grid(level).reshape(-1, channels)
        centres[picture] = summarise(directions(cells, segment.codec), count)
    return {"centres": np.concatenate(centres), "starts": np.cumsum([0, *map(len, centres)])}


def directions(cells: Floats, codec: Codec) -> Floats:
    """Return cells as unit vectors, centred and halfway to white by their quantisers' ranges."""
    scaled = (cells - codec.mean) / np.sqrt(codec.step * codec.codes, dtype=np.float32)
    return _unit(scaled)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


def summarise(points: Floats, count: int) -> NDArray[np.int8]:
    """Return at most so many centres of (n, channels) unit vectors, by spherical k-means."""
    # Farthest-first seeds give a small thing that is unlike the rest a centre of its own.
    seeds, nearest = [], points @ points.mean(axis=0)
    for _ in range(min(count, len(points))):
        seeds.append(np.argmin(nearest))
        cosines = points @ points[seeds[-1]]
        nearest = np.maximum(nearest, cosines) if len(seeds) > 1 else cosines
    centres = points[seeds]
    for _ in range(_ROUNDS):
        members = np.argmax(points @ centres.T, axis=1) == np.arange(len(centres))[:, np.newaxis]
        centres = _unit(members.astype(np.float32) @ points)
    return np.asarray(np.rint(_UNIT * centres).clip(-127, 127), np.int8)


@inner_kernel
def _product(centre: NDArray[np.int8], direction: Floats) -> float:
    total = np.float32(0)
    for channel in range(len(centre)):
        total += np.float32(centre[channel]) * direction[channel]
    return float(total)


@kernel
def best_cosines(centres: NDArray[np.int8], starts: Ints, pictures: Ints, wanted: Floats) -> Floats:
    """Return each picture's best cosine. Picture p has the centres starts[p] to starts[p + 1]."""
    best = np.full(len(pictures), -np.inf, np.float32)
    for at, picture in enumerate(pictures):
        for row in range(starts[picture], starts[picture + 1]):
            for direction in wanted:
                best[at] = max(best[at], _product(centres[row], direction) / _UNIT)
    return best
