"""A matcher's route: look queries up in each segment's rows, and merge what they propose."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Ints, Table
from lookalike.core.candidates import CANDIDATE, joined
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.matcher import Cutout, Matcher
from lookalike.interfaces.searcher import Quota
from lookalike.search.candidates import in_pictures
from lookalike.search.shortlists import Own, best_of_each_picture, best_pictures, ranked
from lookalike.store.rows import RowBundle
from lookalike.store.scope import Scope


class _Share(NamedTuple):
    number: int
    bundle: RowBundle
    pictures: Ints


class LookupRoute:
    """One matcher, over the pictures of a scope."""

    def __init__(self, matcher: Matcher, scope: Scope, execution: Execution) -> None:
        self.matcher, self._scope, self._execution = matcher, scope, execution
        self._vocabulary = scope.layer.snapshot.vocabulary(matcher.name)

    def fit(self, examples: Sequence[Cutout]) -> Any:
        """Return the matcher's plan for a query."""
        return self.matcher.plan(examples, self._vocabulary)

    def propose(self, plans: Sequence[Any], owns: Sequence[Own], quota: Quota) -> list[Table]:
        """Return each query's candidates in its best pictures, best first."""
        layer, runner = self._scope.layer, self._execution.runner(self._scope.layer.codec_path)
        runner.require([self.matcher])
        bundles = layer.snapshot.rows(self.matcher.name)
        shares = [
            _Share(n, bundles[n], some) for n, some in self._scope.pictures.items() if n in bundles
        ]
        spare = Quota(quota.per_picture, quota.total + max(map(len, owns)))
        work, merge = (
            partial(_propose, self.matcher, plans, spare),
            partial(_merge, len(plans), spare),
        )
        stage = self._execution.progress, "Looking up"
        proposed = []
        for own, found in zip(owns, runner.reduce(work, merge, shares, _home, *stage), strict=True):
            found = ranked(found, layer, found["box"].T)
            found = in_pictures(found, best_pictures(found, quota.total, own, layer))
            proposed.append(best_of_each_picture(found, quota.per_picture))
        return proposed


def _home(share: _Share) -> str:
    return share.bundle.path.name


def _propose(matcher: Matcher, plans: Sequence[Any], quota: Quota, share: _Share) -> list[Table]:
    rows, proposed = share.bundle.rows(), []
    pictures = share.pictures[share.bundle.held[share.pictures]]
    # A matcher sees square pixels, and boxes are in the file's own.
    stretch = (
        np.column_stack([share.bundle.pictures[key] for key in ("width", "height")]) / rows.sizes
    )
    for plan in plans:
        found = np.empty(0, CANDIDATE)
        if plan is not None and len(rows.pictures) and len(pictures):
            found = matcher.propose(plan, rows, pictures, quota)
        if getattr(found, "dtype", None) != CANDIDATE:
            raise LookalikeError(f"The matcher {matcher.name!r} must return `make_candidates`.")
        found = found.compress(np.isin(found["picture"], pictures))
        found["segment"] = share.number
        found["box"] *= np.tile(stretch[found["picture"]], 2)
        proposed.append(found)
    return proposed


def _merge(queries: int, quota: Quota, parts: Iterable[list[Table]]) -> list[Table]:
    """Keep each query's best pictures, with any that tie for the last place."""
    kept = [np.empty(0, CANDIDATE)] * queries
    for part in parts:
        for query, found in enumerate(part):
            both = joined([kept[query], found], CANDIDATE)
            best = best_of_each_picture(both.take(np.argsort(-both["score"])), 1)
            if len(best) > quota.total:
                both = in_pictures(both, best[best["score"] >= best["score"][quota.total - 1]])
            kept[query] = both
    return kept
