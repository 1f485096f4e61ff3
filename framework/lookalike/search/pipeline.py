"""One search: each route's candidates, the refiners, one ranking, and the hits."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.suppression import ranks_within
from lookalike.compute.threads import parallel, serial_blas
from lookalike.core.arrays import Table
from lookalike.core.candidates import CANDIDATE, joined, picture_keys
from lookalike.core.errors import DamageError, LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Example, Query
from lookalike.interfaces.components import Components
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.plugin import suggest
from lookalike.interfaces.refiner import Context, Demand, Refiner
from lookalike.interfaces.searcher import Quota
from lookalike.pictures.identity import Digest, digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.search.advice import advice_on
from lookalike.search.background import ScannedBackground
from lookalike.search.candidates import in_pictures, separate
from lookalike.search.dense import DenseRoute, Fitted
from lookalike.search.examination import Examination
from lookalike.search.hits import hits_of
from lookalike.search.lookup import LookupRoute
from lookalike.search.originals import Originals, cutouts
from lookalike.search.refinement import Chain, Refiners
from lookalike.search.settings import MOST_PER_IMAGE, Settings
from lookalike.search.shortlists import Own

_QUERIES_A_PASS = 64
_POSES = 3  # for each match, as a nearly symmetric thing fits in several ways

OnError = Callable[[Query, LookalikeError], None]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A query that is ready for every route."""

    query: Query
    fitted: list[Fitted]
    """By feature."""
    plans: list[Any]
    """By matcher."""
    own: Own


class Search:
    """Settings, resolved against one snapshot of an index.

    negatives : the index that models learn the background from, if it is another
    """

    def __init__(
        self,
        components: Components,
        settings: Settings,
        execution: Execution,
        negatives: Components | None = None,
    ) -> None:
        self.settings, self._execution, registry = settings, execution, components.registry
        using = _using(components, settings.using)
        features = [name for name in components.names(Feature) if name in using]
        # The first feature's template judges whatever matchers propose, even if it scans nothing.
        self.dense = [
            DenseRoute(components, name, settings, execution, negatives)
            for name in features or components.names(Feature)[:1]
        ]
        self._scanned = self.dense[: len(features)]
        first, scope = self.dense[0], self.dense[0].scanner.scope
        if execution.cluster:
            first.scanner.runner.require([first.model])

        # Without a refiner, a matcher's scores cannot be ranked fairly with a template's.
        chain = [registry.resolve(Refiner, each) for each in settings.refiners or ()]
        refines = settings.refine and (first.model.refinable or bool(chain))
        names = components.names(Matcher) if refines or settings.using else []
        matchers = [cast(Matcher, components.plugin(name)) for name in names if name in using]
        self.lookups = [LookupRoute(matcher, scope, execution) for matcher in matchers]
        scanned = [route.feature for route in self._scanned]
        if refines and settings.refiners is None:
            self.refiners = Refiners.usual(scanned, matchers, registry)
        else:
            self.refiners = Refiners.chained(scanned, chain if refines else [])
        for route in self._scanned:
            route.refiners = self.refiners.by_feature[route.feature.name]
        self._originals = Originals(scope)
        self._likely = first.feature.traits.likely_score
        self._limit = MOST_PER_IMAGE if settings.per_image == "all" else settings.per_image
        self._top = min(settings.top, components.snapshot.pages)

    def run(self, queries: Sequence[Query], on_error: OnError | None = None) -> Hits:
        """Return the hits of all the queries. With `on_error`, a bad query spoils only itself."""
        hits, names, notes = list[Hit](), list[str](), list[str]()
        settings, scope = self.settings, self.dense[0].scanner.scope
        with serial_blas:
            for start in range(0, len(queries), _QUERIES_A_PASS):
                batch = list(self.prepare(queries[start : start + _QUERIES_A_PASS], on_error))
                for prepared, windows, proposals in zip(batch, *self.gather(batch), strict=True):
                    name, matches = prepared.query.name, self.rank(prepared, windows, proposals)
                    hits += hits_of(name, matches, scope, settings.top, settings.fold_duplicates)
                    names.append(name)
                    notes += advice_on(name, prepared.fitted[0].patch, scope.layer, matches)
        return Hits(hits, names, dict.fromkeys([*notes, *self._originals.notes()]))

    def prepare(
        self, queries: Sequence[Query], on_error: OnError | None = None
    ) -> Iterator[Prepared]:
        """Read the queries' pictures, and fit their templates and plans, all at once."""

        def attempt(step: Callable[[], Any]) -> Any:
            try:
                return step()
            except DamageError:
                raise
            except LookalikeError as error:
                return error

        steps, execution = (
            [step for query in queries for step in self._steps(query)],
            self._execution,
        )
        done = iter(
            [*parallel(attempt, steps, execution.threads, execution.progress, "Reading queries")]
        )
        for query in queries:
            *fitted, plans = outcomes = [next(done) for _ in range(len(self.dense) + 1)]
            errors = [each for each in outcomes if isinstance(each, LookalikeError)]
            own = errors[0] if errors else attempt(partial(self._own, query))
            if not isinstance(own, LookalikeError):
                yield Prepared(query, fitted, plans, own)
            elif on_error is None:
                raise own
            else:
                on_error(query, own)

    def _steps(self, query: Query) -> Iterator[Callable[[], Any]]:
        examples = cache(partial(cutouts, query))
        yield from (partial(self._fit, route, query, examples) for route in self.dense)
        yield lambda: [route.fit(examples()) for route in self.lookups]

    def _fit(self, route: DenseRoute, query: Query, examples: Callable[[], Any]) -> Fitted:
        fitted, settings = route.fit(query, self._originals, examples), self.settings
        if fitted.context.probes[0].template.luck is None:
            lack = f"The model {route.model.name!r} has no calibrated score, so"
            if settings.per_image == "all" and settings.min_score is None:
                raise LookalikeError(f"{lack} `per_image='all'` needs `min_score=`.")
            if self.refiners.specs:
                raise LookalikeError(f"{lack} it takes no refiner. Leave out `refiners=`.")
            if len(self._scanned) + len(self.lookups) > 1:
                raise LookalikeError(f"{lack} it ranks only one feature. Choose it with `using=`.")
        return fitted

    def _own(self, query: Query) -> Own:
        examples = (*query.positives, *query.negatives) if self.settings.exclude_own else ()
        return {(_digest(example), example.page) for example in examples}

    def gather(self, batch: Sequence[Prepared]) -> tuple[list[list[Table]], list[Table]]:
        """Return, by query, each scan's windows and all the matchers' proposals."""
        if not batch:
            return [], []
        owns, scans, lookups = [each.own for each in batch], [], []
        for number, route in enumerate(self._scanned):
            demand = self._demand([*route.refiners, *self.refiners.joint])
            scans.append(route.scan([each.fitted[number] for each in batch], owns, demand))
        quota = Quota(
            _POSES * self._limit, max(self._demand(self.refiners.joint).pictures, self._top)
        )
        for number, lookup in enumerate(self.lookups):
            lookups.append(lookup.propose([each.plans[number] for each in batch], owns, quota))
            for found in lookups[-1]:
                found["source"] = len(self.dense) + number
        proposals = [joined((each[n] for each in lookups), CANDIDATE) for n in range(len(batch))]
        if not self.settings.mirror:
            proposals = [found.compress(~found["mirrored"]) for found in proposals]
        return [[each[n] for each in scans] for n in range(len(batch))], proposals

    def _demand(self, refiners: Sequence[Refiner]) -> Demand:
        demands = [Demand(self._top), *(refiner.demand(self._top) for refiner in refiners)]
        return Demand(*map(max, zip(*demands, strict=True)))

    def rank(self, prepared: Prepared, windows: Sequence[Table], proposals: Table) -> Table:
        """Return the matches in the best pictures, which come best first."""
        settings, joint = self.settings, Chain(self.refiners.joint, prepared.fitted[0].context)
        least = -math.inf if settings.min_score is None else settings.min_score
        if settings.per_image == "all" and settings.min_score is None:
            least = self._likely
        routes = list(zip(self._scanned, prepared.fitted, strict=False))

        judged = [
            route.judge(fitted, found)
            for (route, fitted), found in zip(routes, windows, strict=True)
        ]
        leading = proposals.compress(ranks_within(picture_keys(proposals)) < _POSES)
        best = separate(joint(self._pooled(judged, leading)), 1)[: settings.top]
        best = best.compress(best["score"] >= least)
        if settings.per_image == 1:
            return best

        more = [
            route.every_match(fitted, best, self._limit, least / self._worth(route))
            for route, fitted in routes
        ]
        every = joint(self._pooled(more, in_pictures(proposals, best)), apart=True)
        every = separate(every.compress(every["score"] >= least), self._limit)
        matches = joined([every, in_pictures(best, every, invert=True)], CANDIDATE)
        places = {key: place for place, key in enumerate(picture_keys(best).tolist())}
        return matches.take(
            np.argsort([places[key] for key in picture_keys(matches).tolist()], kind="stable")
        )

    def _worth(self, route: DenseRoute) -> float:
        """Return what puts a feature's scores on the first's scale: their likely scores agree."""
        return self._likely / route.feature.traits.likely_score

    def _pooled(self, by_feature: Sequence[Table], proposals: Table) -> Table:
        """Return all routes' candidates on one scale, best first."""
        for source, (route, found) in enumerate(zip(self._scanned, by_feature, strict=True)):
            found["source"] = source
            found["score"] *= self._worth(route)
            if source:  # its window is no use with the first feature's probes
                found["probe"] = -1
        pooled = joined([*by_feature, proposals], CANDIDATE)
        return pooled.take(np.argsort(-pooled["score"], kind="stable"))

    def context(self, query: Query) -> Context:
        """Return a query as the first feature sees it."""
        return self.dense[0].fit(query, self._originals, partial(cutouts, query)).context

    def examine(self, query: Query) -> Examination:
        """Return a query's first template, with what it was made from."""
        route, context = self.dense[0], self.context(query)
        background = ScannedBackground(route.miner, context.view.shape)
        template = context.probes[0].template
        return Examination(context.view, template, background, route.feature, context.codec)


def _using(components: Components, wanted: Sequence[str]) -> list[str]:
    """Return the names of the features and matchers to use: by default, all."""
    held = {name.lower(): name for name in components.names()}
    for name in wanted:
        if name.lower() not in held:
            raise LookalikeError(
                f"{components.snapshot.root} holds {', '.join(held.values())}, and no {name!r}."
                + (suggest(name, held) or f" Index its folder with `add={name!r}`.")
            )
    return [held[name.lower()] for name in wanted or held]


def _digest(example: Example) -> Digest:
    """Return the digest of the file that an example's picture came from."""
    source = getattr(example.image, "filename", None) or example.image  # as Pillow notes it
    if not isinstance(source, str | os.PathLike | bytes):
        raise LookalikeError(
            "A query's own picture is known only by its file, so give its path to exclude it."
        )
    try:
        return digest_of(source if isinstance(source, bytes) else Path(source))
    except OSError as error:
        raise PictureError(str(source), plain_cause(error)) from error
