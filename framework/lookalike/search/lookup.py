"""A matcher's route: look queries up in each segment's rows, and merge what they propose."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.candidates import CANDIDATE, joined
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import silent
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.searcher import Quota
from lookalike.search.candidates import in_pictures
from lookalike.search.shortlists import Own, best_of_each_picture, best_pictures, ranked
from lookalike.search.specimens import Specimens, Spot, stored_at
from lookalike.store.rows import RowBundle
from lookalike.store.scope import Scope

POSES = 3
"""Proposals for each match, as a nearly symmetric thing fits in several ways."""


class _Share(NamedTuple):
    number: int
    bundle: RowBundle
    pictures: Ints


class LookupRoute:
    """One matcher, over the pictures of a scope. Its candidates are marked with `source`."""

    def __init__(self, matcher: Matcher, source: int, scope: Scope, execution: Execution) -> None:
        self.matcher, self.source, self._scope, self._execution = matcher, source, scope, execution
        self._vocabulary = scope.layer.snapshot.vocabulary(matcher.name)

    def fit(self, specimens: Specimens) -> Any:
        """Return the matcher's plan for a query."""
        brief = specimens.brief(self.matcher.name)
        if brief.text and not self.matcher.reads_words:
            return None
        return self.matcher.interpret(brief, self._vocabulary)

    def expand(self, plan: Any, hits: Table, weights: Doubles) -> Any:
        """Return a plan that has learnt from some candidates, or None."""
        if plan is None or not self.matcher.finds_kinds:
            return None
        spots = (Spot(int(hit["segment"]), int(hit["picture"]), hit["box"]) for hit in hits)
        stored = [stored_at(self._scope.layer, self.matcher.name, spot) for spot in spots]
        held = [each is not None for each in stored]
        return self.matcher.expand(plan, list(filter(None, stored)), weights[held])

    def within(self, rows: Table) -> "LookupRoute":
        """Return a route over only the pictures that these rows name, which reports no progress."""
        narrow = copy.copy(self)
        narrow._scope = self._scope.only(rows)
        narrow._execution = replace(self._execution, progress=silent)
        return narrow

    def propose(self, plans: Sequence[Any], owns: Sequence[Own], quota: Quota) -> list[Table]:
        """Return each query's candidates in its best pictures, best first."""
        if all(plan is None for plan in plans):
            return [np.empty(0, CANDIDATE) for _ in plans]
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
            found["source"] = self.source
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
