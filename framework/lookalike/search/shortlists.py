"""Merge shortlists of windows."""

from collections.abc import Iterable

import numpy as np

from lookalike.compute.suppression import ranks_within
from lookalike.core.arrays import Floats, Ints, Table
from lookalike.core.candidates import groups, joined, picture_keys
from lookalike.interfaces.searcher import Quota

_SLACK = 1.125  # how far a list may outgrow its quota, so that it is not cut after every part


def leaders(owners: Ints, quota: Quota, floors: Floats, shortlists: Iterable[Table]) -> Table:
    """Return each query's quota of the best windows, with any that tie for the last place.

    owners : by probe, its query
    floors : by query. They are raised on the way, to spare the scans that are still to come.
    shortlists : no two have a picture in common
    """
    kept: list[list[Table]] = [[] for _ in floors]
    counts = [0] * len(floors)

    def cut(query: int) -> Table:
        both = joined(kept[query])
        if len(both) > quota.total:
            last = np.partition(both["score"], -quota.total)[-quota.total]
            floors[query] = max(floors[query], last)
            both = both.compress(both["score"] >= last)
        kept[query], counts[query] = [both], len(both)
        return both

    for windows in shortlists:
        for query, at in groups(owners[windows["probe"]]):
            new = windows.take(at[windows["score"][at] >= floors[query]])
            if len(new) and np.bincount(new["picture"]).max() > quota.per_picture:
                ranked = new.take(np.argsort(-new["score"], kind="stable"))
                new = best_of_each_picture(ranked, quota.per_picture)
            kept[query].append(new)
            counts[query] += len(new)
            if counts[query] > _SLACK * quota.total:
                cut(query)
    return joined(map(cut, range(len(floors))))


def best_of_each_picture(ranked: Table, count: int | None) -> Table:
    """Return the first so many windows of each picture, in their order."""
    if count is None:
        return ranked
    return ranked.compress(ranks_within(picture_keys(ranked)) < count)
