"""A matcher's route: shortlist pictures for each query, and ask it about their rows."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Runner
from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.candidates import CANDIDATE, groups, joined
from lookalike.core.errors import LookalikeError
from lookalike.core.progress import silent
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.searcher import Quota
from lookalike.search.candidates import in_pictures
from lookalike.search.shortlists import Own, best_of_each_picture, best_pictures, ranked
from lookalike.search.specimens import Specimens, Spot, stored_at
from lookalike.search.votes import STAGE, shortlist
from lookalike.store.mapped import PICTURE
from lookalike.store.rows import RowBundle
from lookalike.store.scope import Scope

POSES = 3
"""Proposals for each match, as a nearly symmetric thing fits in several ways."""
_SURPLUS = 3  # shortlisted pictures for each that is wanted, as votes are rough
_PICTURES_A_SHARE = 256


class _Part(NamedTuple):
    segment: int
    bundle: RowBundle
    pictures: Ints


class _Share(NamedTuple):
    """Pictures whose rows are gathered, and the queries that are asked of them."""

    queries: list[int]
    parts: list[_Part]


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
        spare = Quota(quota.per_picture, quota.total + max(map(len, owns)))
        asked = {query: plan for query, plan in enumerate(plans) if plan is not None}
        shares = self._shares(asked, max(self.matcher.shortlist, _SURPLUS * spare.total), runner)
        work, merge = partial(_propose, self.matcher, asked, spare), partial(_merge, spare)
        merged = runner.reduce(work, merge, shares, _home, self._execution.progress, STAGE)
        proposed = []
        for query, own in enumerate(owns):
            found = merged.get(query, np.empty(0, CANDIDATE))
            found["source"] = self.source
            found = ranked(found, layer, found["box"].T)
            found = in_pictures(found, best_pictures(found, quota.total, own, layer))
            proposed.append(best_of_each_picture(found, quota.per_picture))
        return proposed

    def _shares(self, plans: dict[int, Any], length: int, runner: Runner) -> list[_Share]:
        """Return the work: each query's shortlist, and the pictures that no inverted file has."""
        scope, shortlists = self._scope, dict[int, Ints]()
        if self.matcher.shortlist and len(scope) > length:
            coverage = scope.coverage(self.matcher.name)
            shortlists = shortlist(self.matcher, plans, coverage, length, self._execution, runner)
            others = {number: scope.pictures.get(number) for number in coverage.others}
        else:
            others = dict(scope.pictures)
        keys = [number << 32 | some for number, some in others.items() if some is not None]
        lists = [([query], np.sort(some)) for query, some in shortlists.items()]
        lists.append((list(plans), np.concatenate([np.empty(0, np.int64), *keys])))
        least = -(-runner.slots // max(len(shortlists), 1))
        return [
            _Share(queries, parts)
            for queries, pictures in lists
            for some in np.array_split(pictures, max(len(pictures) // _PICTURES_A_SHARE, least))
            if (parts := self._parts(some))
        ]

    def _parts(self, keys: Ints) -> list[_Part]:
        snapshot = self._scope.layer.snapshot
        return [
            _Part(number, bundle, keys[at] & 0xFFFFFFFF)
            for number, at in groups(keys >> 32)
            if (bundle := snapshot.rows_of(self.matcher.name, number))
        ]


def _home(share: _Share) -> str:
    return share.parts[0].bundle.path.name


def _propose(
    matcher: Matcher, plans: dict[int, Any], quota: Quota, share: _Share
) -> dict[int, Table]:
    rows = RowBundle.gather([(bundle, some) for _, bundle, some in share.parts])
    headers = joined((bundle.pictures[some] for _, bundle, some in share.parts), PICTURE)
    numbers, _, owns = zip(*share.parts, strict=True)
    segments, places = np.repeat(numbers, list(map(len, owns))), np.concatenate(owns)
    pictures, proposed = np.flatnonzero(headers["levels"]), {}
    # A matcher sees square pixels, and boxes are in the file's own.
    stretch = np.column_stack([headers["width"], headers["height"]]) / rows.sizes
    for query in share.queries if rows.starts[-1] else ():
        found = matcher.propose(plans[query], rows, pictures, quota)
        if getattr(found, "dtype", None) != CANDIDATE:
            raise LookalikeError(f"The matcher {matcher.name!r} must return `make_candidates`.")
        found = found.compress(np.isin(found["picture"], pictures))
        at = found["picture"].copy()
        found["box"] *= np.tile(stretch[at], 2)
        found["segment"], found["picture"] = segments[at], places[at]
        proposed[query] = found
    return proposed


def _merge(quota: Quota, parts: Iterable[dict[int, Table]]) -> dict[int, Table]:
    """Keep each query's best pictures, with any that tie for the last place."""
    kept: dict[int, Table] = {}
    for part in parts:
        for query, found in part.items():
            both = joined([kept.get(query, found[:0]), found], CANDIDATE)
            best = best_of_each_picture(both.take(np.argsort(-both["score"])), 1)
            if len(best) > quota.total:
                both = in_pictures(both, best[best["score"] >= best["score"][quota.total - 1]])
            kept[query] = both
    return kept
