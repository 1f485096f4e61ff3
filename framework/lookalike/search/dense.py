"""The dense route: a feature's templates, scanned over every window, and given a second look."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.suppression import suppress
from lookalike.compute.threads import parallel
from lookalike.core.arrays import Table
from lookalike.core.candidates import CANDIDATE, groups, joined, picture_keys
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.components import Components
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.model import Model
from lookalike.interfaces.refiner import Demand, Refiner
from lookalike.interfaces.searcher import Quota, Searcher
from lookalike.interfaces.view import Patch, View
from lookalike.search.candidates import OVERLAP, best_first, candidates_of, in_pictures, separate
from lookalike.search.originals import Originals
from lookalike.search.preparation import prepare
from lookalike.search.probes import fit_probes
from lookalike.search.refinement import Chain, QueryContext
from lookalike.search.scanner import Scanner
from lookalike.search.settings import Settings, as_list
from lookalike.search.shortlists import Own, best_pictures
from lookalike.search.specimens import Specimens
from lookalike.statistics.selection import choose_statistics
from lookalike.store.scope import Scope

_SPARE = 4  # windows that are scored in full for each one that is wanted, as scans are rough
_WINDOWS_A_MATCH = 64  # a strong match is seen from many nearby places and scales
_MOST_WINDOWS = 1 << 18


@dataclass(frozen=True, eq=False)
class Fitted:
    """A query that one feature is ready to scan."""

    patch: Patch
    """Its first example."""
    context: QueryContext
    chain: Chain

    @property
    def is_calibrated(self) -> bool:
        """Whether its scores are in standard deviations of the background."""
        return self.context.probes[0].template.luck is not None


class DenseRoute:
    """One feature, with the model, searcher and refiners that a search gives it."""

    def __init__(
        self,
        components: Components,
        name: str,
        settings: Settings,
        execution: Execution,
        negatives: Components | None,
    ) -> None:
        self.feature: Feature = components.feature(name)
        self.refiners: Sequence[Refiner] = ()
        self._settings, self.model = settings, components.registry.resolve(Model, settings.model)
        searcher = components.registry.resolve(Searcher, settings.searcher)
        layer, source = components.layer(name), (negatives or components).layer(name)
        if not np.array_equal(source.codec.basis, layer.codec.basis):
            raise LookalikeError(
                f"{source.snapshot.root} cannot give negatives for {layer.snapshot.root}: the two"
                " need the same feature, and one that ships its statistics."
            )
        scope = Scope(layer, as_list(settings.include), as_list(settings.exclude), settings.where)
        statistics = choose_statistics(source, settings.background, execution)
        self.scanner = Scanner(scope, searcher, statistics, execution)
        # Filters choose among the results, and leave the background as it is.
        unwanted = as_list(settings.negatives_exclude)
        same = not (negatives or unwanted or settings.include or settings.exclude or settings.where)
        self.miner = replace(self.scanner, scope=scope if same else Scope(source, (), unwanted))

    def fit(self, specimens: Specimens, originals: Originals) -> Fitted:
        """Read a query's pictures and fit its templates."""
        layer, settings = self.scanner.layer, self._settings
        positives, negatives = specimens.patches(layer)
        if all(patch.is_blank for patch in positives):
            raise LookalikeError(
                f"The box {positives[0].box} is one flat colour, so there is nothing to look for."
                " Draw it round something with edges."
            )
        prepare(self.scanner)
        prepare(self.miner)
        view = View(positives, negatives, self.feature, layer.codec)
        probes = fit_probes(view, self.model, self.miner, settings.angles, settings.mirror)
        context = QueryContext(
            settings.top, self.feature, self.scanner, view, probes, originals, specimens.cutouts
        )
        return Fitted(positives[0], context, Chain(self.refiners, context))

    def scan(self, batch: Sequence[Fitted], owns: Sequence[Own], demand: Demand) -> list[Table]:
        """Return, for each query, the windows that deserve a second look, best first."""
        count = self.scanner.searcher.pictures(demand.pictures, len(self.scanner.scope))
        if not self.feature.traits.finds_kinds or count >= len(self.scanner.scope):
            return self._scan(self.scanner, batch, owns, demand)

        def shortlisted(at: int) -> Table:
            examples = batch[at].context.view.positives().mean(axis=(1, 2))
            narrow = self.scanner.likest(examples, count + len(owns[at])).quietly()
            return self._scan(narrow, [batch[at]], [owns[at]], demand)[0]

        execution = self.scanner.execution
        stage = execution.progress, "Searching"
        return list(parallel(shortlisted, range(len(batch)), execution.threads, *stage))

    def _scan(
        self, scanner: Scanner, batch: Sequence[Fitted], owns: Sequence[Own], demand: Demand
    ) -> list[Table]:
        wanted, each = demand
        probes = [
            replace(probe, query=number)
            for number, fitted in enumerate(batch)
            for probe in fitted.context.probes
        ]
        quota = scanner.quota(wanted + max(map(len, owns)))
        deep = max(_SPARE * each, quota.per_picture)
        # A picture's other windows lie far below the shortlist's last. Scanning the few best
        # pictures again is cheaper than a longer shortlist, unless only whole segments can be.
        again = each > 1 and not scanner.searcher.whole_segments
        if not again:
            quota = Quota(deep, each * quota.total)
        shortlists = scanner.best(probes, quota, each)

        def choose(at: int) -> Table:
            found, own_probes = shortlists[at], batch[at].context.probes
            found["probe"] -= sum(probe.query < at for probe in probes)
            best = best_pictures(found, wanted, owns[at], scanner.layer)
            if not (again and len(best)):
                return in_pictures(found, best)
            narrow = scanner.within(best).quietly()
            return narrow.best(own_probes, Quota(deep, deep * len(best)), each)[0]

        return list(parallel(choose, range(len(batch)), scanner.execution.threads))

    def judge(self, fitted: Fitted, windows: Table, *, apart: bool = False) -> Table:
        """Return the refined candidates for windows that come best first."""
        height, width = fitted.context.view.extent
        found = candidates_of(self.scanner.layer, fitted.context.probes, width / height, windows)
        if apart and all(refiner.demand(1).windows == 1 for refiner in self.refiners):
            found = separate(found, len(found)) if self.refiners else found
        return fitted.chain(found, apart=apart)

    def every_match(self, fitted: Fitted, pictures: Table, limit: int, least: float) -> Table:
        """Return up to `limit` separate candidates that score `least`, in each of some pictures.

        A picture is scanned again with a longer shortlist while matches come from far down it.
        Those found before stay as they are, so that no match depends on `limit`.
        """
        found, keep = dict[int, Table](), 4 * _WINDOWS_A_MATCH
        while len(pictures) and keep <= _MOST_WINDOWS:
            quota, unfinished = Quota(keep, keep * len(pictures)), []
            windows = self.scanner.within(pictures).best(fitted.context.probes, quota)[0]
            every = self.judge(fitted, windows, apart=True)
            places = dict(groups(picture_keys(every)))
            for key, at in groups(picture_keys(windows)):
                judged = every.take(places.get(key, at[:0]))
                if len(good := judged.compress(judged["score"] >= least)):
                    both = joined([found.get(key, good[:0]), best_first(good)], CANDIDATE)
                    found[key] = both[suppress(both["box"], -np.arange(len(both)), OVERLAP, limit)]
                count = len(found.get(key, ()))
                crowded = count * _WINDOWS_A_MATCH > 2 * keep or len(good) > len(judged) / 4
                if len(at) == keep and crowded and count < limit:
                    unfinished.append(at[0])
            keep, pictures = 4 * keep, windows[unfinished]
        return joined(found.values(), CANDIDATE)
