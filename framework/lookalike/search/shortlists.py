"""Merge and rank shortlists of windows and candidates."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.compute.suppression import ranks_within
from lookalike.core.arrays import Floats, Ints, Table
from lookalike.core.candidates import groups, joined, picture_keys
from lookalike.interfaces.searcher import Quota
from lookalike.pictures.identity import Digest
from lookalike.store.layer import Layer

Own = set[tuple[Digest, int]]
"""The digests and pages of a query's own pictures, if they are to be left out."""

_SLACK = 1.125  # how far a list may outgrow its quota, so that it is not cut after every part


def merge_shortlists(
    owners: Ints, quota: Quota, floors: Floats, shortlists: Iterable[Table]
) -> Table:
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
                new = new.take(np.argsort(-new["score"], kind="stable"))
                new = best_of_each_picture(new, quota.per_picture)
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


def best_pictures(ranked: Table, count: int, own: Own, layer: Layer) -> Table:
    """Return the first row of so many pictures, apart from a query's own."""
    best = best_of_each_picture(ranked, 1)[: count + len(own)]
    if own:
        headers = [layer.segments[n].headers[at] for n, at in best[["segment", "picture"]].tolist()]
        best = best.compress([header.content[:2] not in own for header in headers])
    return best[:count]


def ranked(rows: Table, layer: Layer, places: Iterable[NDArray[Any]]) -> Table:
    """Sort by score. Ties go by the picture's content, and then by place, last key first."""
    if len(np.unique(rows["score"])) == len(rows):
        return rows.take(np.argsort(-rows["score"]))
    digests, pages = np.empty((2, len(rows)), np.int64)
    for number, at in groups(rows["segment"]):
        pictures = layer.segments[number].pictures[rows["picture"][at]]
        digests[at], pages[at] = pictures["digest"], pictures["page"]
    return rows.take(np.lexsort((*places, pages, digests, -rows["score"])))
