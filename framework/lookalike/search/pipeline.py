"""One search: each route's candidates, the refiners, one ranking, and the hits."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from lookalike.compute.execution import Execution
from lookalike.compute.threads import parallel, serial_blas
from lookalike.core.arrays import Table
from lookalike.core.candidates import CANDIDATE, joined, picture_keys
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.hits import Hit, Hits
from lookalike.core.progress import silent
from lookalike.core.queries import Example, Query
from lookalike.interfaces.components import Components
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Matcher
from lookalike.interfaces.plugin import suggest
from lookalike.interfaces.refiner import Context, Demand, Refiner
from lookalike.interfaces.searcher import Quota
from lookalike.interfaces.segmenter import Segmenter
from lookalike.pictures.identity import Digest
from lookalike.search.advice import advice_on, advice_on_gaps, index_command
from lookalike.search.background import ScannedBackground
from lookalike.search.confidence import is_weak
from lookalike.search.dense import DenseRoute, Fitted
from lookalike.search.examination import Examination
from lookalike.search.hits import hits_of
from lookalike.search.lookup import POSES, LookupRoute
from lookalike.search.originals import Originals
from lookalike.search.provenance import Provenance
from lookalike.search.ranking import Prepared, Ranking, Routes
from lookalike.search.refinement import Refiners
from lookalike.search.settings import Settings, as_list
from lookalike.search.shortlists import Own
from lookalike.search.specimens import Specimens, file_digest
from lookalike.store.scope import anchored

if TYPE_CHECKING:
    from lookalike.search.duplicates import Duplicates

_QUERIES_A_PASS = 64
_RIVALS = 40  # further pictures, in case a second opinion prefers them

OnError = Callable[[Query, LookalikeError], None]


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
        exact = partial(anchored, folders=components.snapshot.folders)
        include, exclude = exact(as_list(settings.include)), exact(as_list(settings.exclude))
        settings = replace(settings, include=include, exclude=exclude)
        self._asked, registry = settings, components.registry
        given = [registry.resolve(Refiner, each) for each in settings.refiners or ()]
        self.segmenters = [each for each in given if isinstance(each, Segmenter)]
        chain = [each for each in given if not isinstance(each, Segmenter)]
        if self.segmenters:  # they come after the ranking, so alone they leave it as it is
            settings = replace(settings, refiners=chain or None)
        self.settings, self._execution = settings, execution
        using = self._using = _using(components, settings.using)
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
        refines = settings.refine and (first.model.refinable or bool(chain))
        held = [components.plugin(name) for name in components.names(Matcher) if name in using]
        self._by_example = refines or bool(settings.using)
        matchers = [m for m in cast(list[Matcher], held) if self._by_example or m.reads_words]
        self.lookups = [
            LookupRoute(matcher, source, scope, execution)
            for source, matcher in enumerate(matchers, len(self._scanned))
        ]
        scanned = [route.feature for route in self._scanned]
        if refines and settings.refiners is None:
            self.refiners = Refiners.usual(scanned, matchers, registry)
        else:
            self.refiners = Refiners.chained(scanned, chain if refines else [])
        for route in self._scanned:
            route.refiners = self.refiners.by_feature[route.feature.name]
        self._order = _order(components, settings.sort)
        self._originals, self._components, self._negatives = Originals(scope), components, negatives
        self._routes = Routes(
            self._scanned, self.lookups, self.refiners.joint, first.feature.traits.likely_score
        )
        self._top = min(settings.top, components.snapshot.pages)
        self._kinds_quota = Quota(POSES, 2 * self._top + _RIVALS)

    def run(self, queries: Sequence[Query], on_error: OnError | None = None) -> Hits:
        """Return the hits of all the queries. With `on_error`, a bad query spoils only itself."""
        hits, names, notes = list[Hit](), list[str](), list[str]()
        scope = self.dense[0].scanner.scope
        with serial_blas:
            for start in range(0, len(queries), _QUERIES_A_PASS):
                batch = list(self.prepare(queries[start : start + _QUERIES_A_PASS], on_error))
                for prepared, matches in zip(batch, self._ranked(batch), strict=True):
                    name = prepared.query.name
                    hits += self._order(self._hits(prepared.query, matches))
                    names.append(name)
                    patch = prepared.fitted[0].patch if prepared.fitted else None
                    notes += advice_on(name, patch, scope.layer, matches)
        for segmenter in self.segmenters:
            hits, unread = self._snapped(hits, segmenter)
            notes += unread
        notes += advice_on_gaps(self._components.snapshot, self._using)
        found = Hits(hits, names, dict.fromkeys([*notes, *self._originals.notes()]))
        made = Provenance.of(self._components.snapshot, queries, self._asked, hits)
        found.provenance = made._replace(borrowed_negatives=self._negatives is not None)
        return found

    def _ranked(self, batch: Sequence[Prepared]) -> list[Table]:
        """Return each query's matches. They share one pass over the index, and then the threads."""
        gathered, execution = zip(batch, *self.gather(batch), strict=True), self._execution
        stage = execution.progress if len(batch) > 1 else silent, "Ranking"
        return list(parallel(lambda each: self.rank(*each), gathered, execution.threads, *stage))

    def _hits(self, query: Query, matches: Table) -> list[Hit]:
        """If duplicates are folded, look deeper until there are enough different pictures."""
        scope, top = self.dense[0].scanner.scope, self.settings.top
        if not self.settings.fold_duplicates:
            return hits_of(query.name, matches, scope, top)
        depth, folded = top, self._duplicates.fold(matches, top)
        while len(folded) < top and len(set(picture_keys(matches))) == depth < len(scope):
            score, confidence = matches[["score", "confidence"]][-1].tolist()
            if self.settings.weak and is_weak(score, confidence, self.settings.min_score):
                break  # all that lies deeper is weak too, and not worth another scan
            depth += 2 * sum(map(len, folded.values()))
            settings = replace(self.settings, top=depth)
            deeper = Search(self._components, settings, self._execution, self._negatives)
            (matches,) = deeper._ranked(list(deeper.prepare([query])))
            folded = self._duplicates.fold(matches, top)
        return hits_of(query.name, matches, scope, top, folded)

    @cached_property
    def _duplicates(self) -> "Duplicates":
        from lookalike.search.duplicates import Duplicates

        return Duplicates(self.dense[0].scanner.scope, self._originals)

    def _snapped(self, hits: list[Hit], segmenter: Segmenter) -> tuple[list[Hit], Sequence[str]]:
        from lookalike.search.snapping import snap, without_repeats

        threads, progress = self._execution.threads, self._execution.progress
        snapped = snap(hits, segmenter, threads=threads, progress=progress)
        return without_repeats(snapped), snapped.notes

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

        layer, execution = self.dense[0].scanner.layer, self._execution
        specimens = [Specimens(query, layer) for query in queries]
        steps = list(map(self._steps, queries, specimens))
        every = (step for each in steps for step in each)
        done = iter(
            [*parallel(attempt, every, execution.threads, execution.progress, "Reading queries")]
        )
        for query, examples, own_steps in zip(queries, specimens, steps, strict=True):
            *fitted, plans = outcomes = [next(done) for _ in own_steps]
            errors = [each for each in outcomes if isinstance(each, LookalikeError)]
            own = errors[0] if errors else attempt(partial(self._own, query))
            if not isinstance(own, LookalikeError):
                yield Prepared(query, fitted, plans, own, examples)
            elif on_error is None:
                raise own
            else:
                on_error(query, own)

    def _steps(self, query: Query, specimens: Specimens) -> list[Callable[[], Any]]:
        routes = [] if query.text else self.dense
        fits = [partial(self._fit, route, specimens) for route in routes]
        return [*fits, partial(self._plans, query, specimens)]

    def _plans(self, query: Query, specimens: Specimens) -> list[Any]:
        if query.text and not any(route.matcher.reads_words for route in self.lookups):
            components = self._components
            for name in components.names(Matcher):
                if cast(Matcher, components.plugin(name)).reads_words:
                    raise LookalikeError(f"Words need {name!r}, which `using=` leaves out.")
            raise LookalikeError(
                "Words need the matcher 'owlvit', which this index lacks. To add it, run:"
                f" {index_command(components.snapshot, '--add', 'owlvit')}"
            )
        wanted = query.text or self._by_example
        return [route.fit(specimens) if wanted else None for route in self.lookups]

    def _fit(self, route: DenseRoute, specimens: Specimens) -> Fitted:
        fitted, settings = route.fit(specimens, self._originals), self.settings
        if not fitted.is_calibrated:
            lack = f"The model {route.model.name!r} has no calibrated score, so"
            if settings.per_image == "all" and settings.min_score is None and not settings.weak:
                raise LookalikeError(f"{lack} `per_image='all'` needs `min_score=`.")
            if self.refiners.specs:
                raise LookalikeError(f"{lack} it takes no refiner. Leave out `refiners=`.")
            if len(self._scanned) + self._by_example * len(self.lookups) > 1:
                raise LookalikeError(f"{lack} it ranks only one feature. Choose it with `using=`.")
        return fitted

    def _own(self, query: Query) -> Own:
        examples = (*query.positives, *query.negatives) if self.settings.exclude_own else ()
        return {(_digest(example), example.page) for example in examples}

    def gather(self, batch: Sequence[Prepared]) -> tuple[list[list[Table]], list[Table]]:
        """Return, by query, each scan's windows and all the matchers' proposals."""
        windows = {each: list[Table]() for each in batch}
        boxed = [each for each in batch if each.fitted]
        for number, route in enumerate(self._scanned if boxed else ()):
            demand = self._demand([*route.refiners, *self.refiners.joint])
            fitted, owns = [each.fitted[number] for each in boxed], [each.own for each in boxed]
            for each, found in zip(boxed, route.scan(fitted, owns, demand), strict=True):
                windows[each].append(found)
        owns = [each.own for each in batch]
        lookups = [
            route.propose([each.plans[number] for each in batch], owns, self._quota(route))
            for number, route in enumerate(self.lookups)
        ]
        proposals = [joined((each[n] for each in lookups), CANDIDATE) for n in range(len(batch))]
        return list(windows.values()), proposals

    def _quota(self, route: LookupRoute) -> Quota:
        if route.matcher.finds_kinds:
            return self._kinds_quota
        return Quota(POSES, self._demand(self.refiners.joint).pictures)

    def _demand(self, refiners: Sequence[Refiner]) -> Demand:
        demands = [Demand(self._top), *(refiner.demand(self._top) for refiner in refiners)]
        return Demand(*map(max, zip(*demands, strict=True)))

    def rank(self, prepared: Prepared, windows: Sequence[Table], proposals: Table) -> Table:
        """Return the matches in the best pictures, which come best first."""
        return Ranking(self._routes, self.settings, prepared).matches(
            windows, proposals, self._kinds_quota
        )

    def context(self, query: Query) -> Context:
        """Return a query as the first feature sees it."""
        if not query.positives:
            raise LookalikeError("Words make no template. Give a picture and a box.")
        route = self.dense[0]
        return route.fit(Specimens(query, route.scanner.layer), self._originals).context

    def examine(self, query: Query) -> Examination:
        """Return a query's first template, with what it was made from."""
        route, context = self.dense[0], self.context(query)
        background = ScannedBackground(route.miner, context.view.shape)
        template = context.probes[0].template
        return Examination(context.view, template, background, route.feature, context.codec)


def _order(components: Components, columns: Sequence[str]) -> Callable[[list[Hit]], list[Hit]]:
    if not columns:
        return list
    from lookalike.store.conditions import Order, required

    return Order(required(components.snapshot.catalogue), columns).sorted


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
    return file_digest(source)
