"""The best distinct poses for a query in some pictures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lookalike import Doubles, Ints, Quota, Rows, Table, inner_kernel, kernel, make_candidates

from .matching import InvertedFile, match
from .query import Lookup
from .significance import scores_of
from .voting import EVIDENCE, PICTURE, POSE, SUPPORT, vote

_FIRST_COPIES = 4
_LIKELY_COPY = 3.5
_MOST_SQUEEZE = 3.0
_SMALLEST_SIDE = 12
_SAME_POSE = 0.12
_SAME_PLACE = 0.3
"""Both as `_differences` measures them."""
_POSES_AT_A_PLACE = 3
_RUNNER_UP = 2.5
"""The most that a pose scores beside a better one, which explains most of what speaks for it."""


def propose(lookups: Sequence[Lookup], rows: Rows, pictures: Ints, quota: Quota) -> Table:
    """Return candidates, as `Matcher.propose` does. Pictures that tie for the last place stay."""
    found, copies = make_candidates([], [], []), min(quota.per_picture, _FIRST_COPIES)
    rounds = []
    # The work grows faster than the copies sought, so only a picture that has many gets more.
    while len(pictures) and len(rows.pictures):
        rounds.append(_votes(lookups, rows, pictures, copies))
        found = _candidates(lookups, *map(np.concatenate, zip(*rounds, strict=True)))
        counts = np.bincount(found["picture"][_may_be_copies(found)])
        pictures = np.flatnonzero((2 * counts >= copies) & (copies < quota.per_picture))
        copies = min(4 * copies, quota.per_picture)
    return found.take(_within_quota(found["picture"], found["score"], quota))


def _may_be_copies(found: Table) -> NDArray[np.bool_]:
    """A plain thing never scores much, but its copies score about as much as each other."""
    bests = found["score"][np.searchsorted(found["picture"], found["picture"])]
    return np.asarray(found["score"] > np.minimum(bests / 2, _LIKELY_COPY))


def _candidates(lookups: Sequence[Lookup], found: Doubles, views: Ints) -> Table:
    """Return the distinct poses among some votes, by picture and then best first."""
    maps = found[:, POSE:].reshape(-1, 2, 3)
    corners = np.stack([lookup.corners for lookup in lookups])[views]
    scores = scores_of(found[:, EVIDENCE], maps[..., :2], corners[:, 0, 0] < 0)
    order = np.flatnonzero((scores > 0) & _are_plausible(maps, corners))
    order = order[np.lexsort((-scores[order], found[order, PICTURE]))]
    owners, scores = found[order, PICTURE].astype(np.int64), scores[order]
    poses = maps[order] @ corners[order]

    rivals = _rivals(owners, poses)
    scores = np.where(rivals > 0, _RUNNER_UP * np.tanh(scores / (2 * _RUNNER_UP)), scores)
    kept = rivals < _POSES_AT_A_PLACE
    examples = np.array([lookup.example for lookup in lookups])[views[order[kept]]]
    support = found[order[kept], SUPPORT]
    return make_candidates(owners[kept], poses[kept], scores[kept], support, examples)


def _votes(
    lookups: Sequence[Lookup], rows: Rows, pictures: Ints, copies: int
) -> tuple[Doubles, Ints]:
    """Return `vote`'s poses for all lookups, and whose each is. The work follows `copies`."""
    file, sizes = InvertedFile.of(rows, pictures), rows.sizes
    neighbours, seeds, fits = 6 + 2 * copies, 64 + 16 * copies, 2 + 2 * copies
    each = [
        vote(lookup, file, match(lookup, file, len(sizes), neighbours), sizes, seeds, fits)
        for lookup in lookups
    ]
    return np.concatenate(each), np.repeat(np.arange(len(each)), list(map(len, each)))


def _are_plausible(maps: Doubles, corners: Doubles) -> NDArray[np.bool_]:
    areas = maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0]
    # Over the area, this is the ratio of the singular values plus its inverse.
    squares = np.square(maps[..., :2]).sum(axis=(1, 2))
    large = areas * np.abs(corners[:, 0, 0] * corners[:, 1, 1]) > _SMALLEST_SIDE**2
    return np.asarray(large & (squares < (_MOST_SQUEEZE + 1 / _MOST_SQUEEZE) * areas))


def _within_quota(owners: Ints, scores: Doubles, quota: Quota) -> Ints:
    """Return the positions to keep."""
    kept = np.lexsort((-scores, owners))
    firsts = np.searchsorted(owners[kept], owners[kept])
    ranks, bests = np.arange(len(kept)) - firsts, scores[kept[firsts]]
    floor = np.sort(bests[ranks == 0])[-quota.total :].min(initial=np.inf)
    return np.asarray(kept[(ranks < quota.per_picture) & (bests >= floor)])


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
