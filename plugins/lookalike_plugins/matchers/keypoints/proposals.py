"""A segment's best distinct poses for a query."""

from collections.abc import Sequence

import numpy as np

from lookalike import Doubles, Ints, Quota, Rows, Table, inner_kernel, kernel, make_candidates

from .matching import InvertedFile, match
from .query import Lookup
from .voting import EVIDENCE, PICTURE, POSE, SUPPORT, vote

_INDEPENDENCE = 0.25
_LEAST_EVIDENCE = 0.0
_MOST_SQUEEZE = 3.0
_SAME_POSE = 0.12
_SAME_PLACE = 0.3
_POSES_AT_A_PLACE = 3
_RUNNER_UP = 3.0


def propose(lookups: Sequence[Lookup], rows: Rows, pictures: Ints, quota: Quota) -> Table:
    """Return candidates, as `Matcher.propose` does."""
    if not len(rows.pictures):
        return make_candidates([], [], [])
    file, sizes = InvertedFile.of(rows), np.array(rows.sizes, np.int64)
    wanted = np.zeros(len(sizes), np.bool_)
    wanted[pictures] = True
    copies = min(quota.per_picture, len(rows.pictures))
    each = [
        vote(
            lookup,
            file,
            match(lookup, file, wanted, 6 + 2 * copies),
            sizes,
            64 + 16 * copies,
            2 + 2 * copies,
        )
        for lookup in lookups
    ]
    found, views = np.concatenate(each), np.repeat(np.arange(len(each)), [len(one) for one in each])
    linear = found[:, POSE:].reshape(-1, 2, 3)[..., :2]
    areas = linear[:, 0, 0] * linear[:, 1, 1] - linear[:, 0, 1] * linear[:, 1, 0]
    plausible = np.square(linear).sum(axis=(1, 2)) < (_MOST_SQUEEZE + 1 / _MOST_SQUEEZE) * areas
    order = np.flatnonzero(plausible & (found[:, EVIDENCE] > _LEAST_EVIDENCE))
    order = order[np.lexsort((-found[order, EVIDENCE], found[order, PICTURE]))]
    found, views = found[order], views[order]
    owners = found[:, PICTURE].astype(np.int64)
    poses = found[:, POSE:].reshape(-1, 2, 3) @ np.stack([one.corners for one in lookups])[views]
    scores = np.sqrt(2 * _INDEPENDENCE * found[:, EVIDENCE])

    rivals = _rivals(owners, poses)
    # The best pose at a place explains most of what speaks for the others there.
    scores = np.where(rivals > 0, _RUNNER_UP * np.tanh(scores / (2 * _RUNNER_UP)), scores)
    kept = _within_quota(owners, scores, rivals, quota)
    examples = np.array([lookup.example for lookup in lookups])[views[kept]]
    return make_candidates(owners[kept], poses[kept], scores[kept], found[kept, SUPPORT], examples)


def _within_quota(owners: Ints, scores: Doubles, rivals: Ints, quota: Quota) -> Ints:
    """Return the positions to keep."""
    names, firsts = np.unique(owners, return_index=True)
    best = names[np.argsort(-scores[firsts], kind="stable")[: quota.total]]
    kept = np.flatnonzero(np.isin(owners, best) & (rivals < _POSES_AT_A_PLACE))
    kept = kept[np.lexsort((-scores[kept], owners[kept]))]
    ranks = np.arange(len(kept)) - np.searchsorted(owners[kept], owners[kept])
    return np.asarray(kept[ranks < quota.per_picture])


@kernel
def _rivals(owners: Ints, poses: Doubles) -> Ints:
    """Count the distinct poses before each at its place. A repeated pose gets too many to keep."""
    rivals = np.zeros(len(owners), np.int64)
    for at in range(len(owners)):
        before = at - 1
        while before >= 0 and owners[before] == owners[at]:
            if rivals[before] < _POSES_AT_A_PLACE:
                shift, change = _differences(poses[before], poses[at])
                if shift < _SAME_PLACE:
                    rivals[at] += _POSES_AT_A_PLACE if shift + change < _SAME_POSE else 1
            before -= 1
    return rivals


@inner_kernel
def _differences(first: Doubles, second: Doubles) -> tuple[float, float]:
    """Return how far the middle moves, in the first's sides, and how much the axes change."""
    a, b, c, d = first[0, 0], first[0, 1], first[1, 0], first[1, 1]
    da, db, dc, dd = second[0, 0] - a, second[0, 1] - b, second[1, 0] - c, second[1, 1] - d
    x, y = second[0, 2] - first[0, 2] + (da + db) / 2, second[1, 2] - first[1, 2] + (dc + dd) / 2
    shift = np.hypot(d * x - b * y, a * y - c * x) / abs(a * d - b * c)
    change = np.sqrt((da * da + db * db + dc * dc + dd * dd) / (a * a + b * b + c * c + d * d))
    return shift, change
