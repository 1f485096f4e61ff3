"""Keep the best of overlapping boxes."""

import numpy as np
from numpy.typing import ArrayLike

from lookalike.compute.compiler import kernel
from lookalike.core.arrays import Doubles, Ints


def leaders(
    boxes: ArrayLike,
    scores: ArrayLike,
    overlap: float,
    limit: int | None = None,
    groups: ArrayLike | None = None,
) -> Ints:
    """Return, for each box, the row of the best kept box of its group that it overlaps too much.

    A kept box leads itself. Once a group has `limit` of those, the rest of it get -1.
    """
    rows = np.asarray(boxes, dtype=np.float64).reshape(-1, 4)
    labels = np.zeros(len(rows), np.int64) if groups is None else np.array(groups, dtype=np.int64)
    order = np.lexsort((-np.asarray(scores), labels))
    return _lead(np.array(rows, order="C"), labels, order, float(overlap), limit or len(rows))


def suppress(
    boxes: ArrayLike,
    scores: ArrayLike,
    overlap: float,
    limit: int | None = None,
    groups: ArrayLike | None = None,
) -> Ints:
    """Return the rows to keep, best first: each overlaps every better kept one by <= `overlap`.

    boxes : (n, 4) x, y, width and height
    groups : (n,) integers, such as pictures. Each group is suppressed, and limited, by itself.
    """
    led_by = leaders(boxes, scores, overlap, limit, groups)
    kept = np.flatnonzero(led_by == np.arange(len(led_by)))
    return kept[np.argsort(-np.asarray(scores)[kept], kind="stable")]


def ranks_within(groups: Ints) -> Ints:
    """Return, for each row, how many earlier rows are in its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks


@kernel
def _lead(boxes: Doubles, groups: Ints, order: Ints, overlap: float, limit: int) -> Ints:
    led_by, kept, count = np.full(len(order), -1), np.empty(len(order), np.int64), 0
    for place in range(len(order)):
        row = order[place]
        if place and groups[row] != groups[order[place - 1]]:
            count = 0
        if count == limit:
            continue
        x, y, width, height = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        led_by[row] = row
        for rank in range(count):
            other = kept[rank]
            across = min(x + width, boxes[other, 0] + boxes[other, 2]) - max(x, boxes[other, 0])
            down = min(y + height, boxes[other, 1] + boxes[other, 3]) - max(y, boxes[other, 1])
            shared = max(across, 0.0) * max(down, 0.0)
            if shared > overlap * (width * height + boxes[other, 2] * boxes[other, 3] - shared):
                led_by[row] = other
                break
        else:
            kept[count] = row
            count += 1
    return led_by
