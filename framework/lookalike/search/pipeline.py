"""One search, from queries to hits."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from lookalike.compute.threads import parallel, serial_blas
from lookalike.core.arrays import Table
from lookalike.core.candidates import picture_keys
from lookalike.core.errors import DamageError, LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.progress import Progress, silent
from lookalike.core.queries import Example, Query
from lookalike.interfaces.model import Model
from lookalike.interfaces.searcher import Probe, Quota, Searcher
from lookalike.interfaces.view import Patch, View
from lookalike.pictures.identity import content_id, digest_of
from lookalike.pictures.listing import plain_cause
from lookalike.refining.judging import Judge, refiner_named
from lookalike.search.advice import advice_on
from lookalike.search.background import Background
from lookalike.search.examination import Examination
from lookalike.search.matches import Matches, every_match, whole_pixels
from lookalike.search.preparation import prepare
from lookalike.search.probes import fit_probes
from lookalike.search.scanner import Scanner
from lookalike.search.settings import MOST_PER_IMAGE, Settings, as_list
from lookalike.search.shortlists import best_of_each_picture
from lookalike.statistics.selection import choose_statistics
from lookalike.store.scope import Scope
from lookalike.store.snapshot import Snapshot

_QUERIES_A_PASS = 64
_SPARE = 4  # windows that are scored in full for each one that is wanted, as scans are rough

OnError = Callable[[Query, LookalikeError], None]
Own = set[tuple[tuple[int, int], int]]
"""The digests and pages of a query's pictures, if they are to be left out."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A query that is ready to scan."""

    query: Query
    view: View
    probes: list[Probe]
    own: Own
    notes: list[str]


class Search:
    """Settings, resolved against one snapshot of an index."""

    def __init__(
        self,
        snapshot: Snapshot,
        settings: Settings,
        threads: int,
        progress: Progress,
        negatives: Snapshot | None = None,
    ) -> None:
        self.snapshot, self.settings = snapshot, settings
        self.model = snapshot.registry.resolve(Model, settings.model)
        searcher = snapshot.registry.resolve(Searcher, settings.searcher)
        if negatives and not np.array_equal(negatives.codec.basis, snapshot.codec.basis):
            raise LookalikeError(
                f"{negatives.root} cannot give negatives for {snapshot.root}: the two need the same"
                " feature, and one that ships its statistics."
            )
        scope = Scope(snapshot, as_list(settings.include), as_list(settings.exclude))
        statistics = choose_statistics(
            negatives or snapshot, settings.background, threads, progress
        )
        self.scanner = Scanner(scope, searcher, statistics, threads, progress)
        refines = settings.refine and self.model.refinable
        self.refiner = refiner_named(snapshot.feature.traits.refinement) if refines else None
        # Filters choose among the results, and leave the background as it is.
        unwanted = as_list(settings.negatives_exclude)
        same = not (negatives or unwanted or settings.include or settings.exclude)
        self.miner = replace(
            self.scanner, scope=scope if same else Scope(negatives or snapshot, (), unwanted)
        )

    def run(self, queries: Sequence[Query], on_error: OnError | None = None) -> Hits:
        """Return the hits of all the queries. With `on_error`, a bad query spoils only itself."""
        hits, names, notes = list[Hit](), list[str](), list[str]()
        with serial_blas:
            for start in range(0, len(queries), _QUERIES_A_PASS):
                batch = list(self._fit_each(queries[start : start + _QUERIES_A_PASS], on_error))
                for fitted, best in zip(batch, self.scan(batch), strict=True):
                    hits += self._hits(fitted, best)
                    names.append(fitted.query.name)
                    notes += fitted.notes
        return Hits(hits, names, dict.fromkeys(notes))

    def _fit_each(self, queries: Sequence[Query], on_error: OnError | None) -> Iterator[Fitted]:
        def attempt(query: Query) -> Fitted | LookalikeError:
            try:
                return self.fit(query)
            except DamageError:
                raise
            except LookalikeError as error:
                return error

        attempts = parallel(
            attempt, queries, self.scanner.threads, self.scanner.progress, "Reading queries"
        )
        for query, outcome in zip(queries, list(attempts), strict=True):
            if isinstance(outcome, Fitted):
                yield outcome
            elif on_error is None:
                raise outcome
            else:
                on_error(query, outcome)

    def fit(self, query: Query) -> Fitted:
        """Read a query's pictures and fit its templates."""
        snapshot, settings = self.snapshot, self.settings
        traits = snapshot.feature.traits
        positives = [Patch.read(example, traits) for example in query.positives]
        negatives = [Patch.read(example, traits) for example in query.negatives]
        if all(patch.is_blank for patch in positives):
            raise LookalikeError(
                f"The box {positives[0].box} is one flat colour, so there is nothing to look for."
                " Draw it round something with edges."
            )
        prepare(self.scanner)
        prepare(self.miner)
        view = View(positives, negatives, snapshot.feature, snapshot.codec)
        probes = fit_probes(view, self.model, self.miner, settings.angles, settings.mirror)
        if (
            settings.per_image == "all"
            and settings.min_score is None
            and probes[0].template.luck is None
        ):
            raise LookalikeError(
                f"The model {self.model.name!r} has no calibrated score, so --per-image all"
                " needs --min-score."
            )
        examples = (*query.positives, *query.negatives) if settings.exclude_own else ()
        own = {(_digest(example), example.page) for example in examples}
        return Fitted(query, view, probes, own, list(advice_on(query.name, positives[0], snapshot)))

    def examine(self, query: Query) -> Examination:
        """Return a query's first template, with what it was made from."""
        fitted, snapshot = self.fit(query), self.snapshot
        background = Background(self.miner, fitted.view.shape)
        template = fitted.probes[0].template
        return Examination(fitted.view, template, background, snapshot.feature, snapshot.codec)

    def scan(self, batch: Sequence[Fitted]) -> list[Table]:
        """Return, for each query, the windows that deserve a second look, best first."""
        if not batch:
            return []
        probes = [
            replace(probe, query=number)
            for number, fitted in enumerate(batch)
            for probe in fitted.probes
        ]
        top, refiner = min(self.settings.top, self.snapshot.pages), self.refiner
        wanted, each = (refiner.pictures(top), refiner.windows_a_picture) if refiner else (top, 1)
        quota = self.scanner.quota(wanted + max(len(fitted.own) for fitted in batch))
        deep = max(_SPARE * each, quota.per_picture)
        # A picture's other windows lie far below the shortlist's last. Scanning the few best
        # pictures again is cheaper than a longer shortlist, unless only whole segments can be.
        again = each > 1 and not self.scanner.searcher.whole_segments
        if not again:
            quota = Quota(deep, each * quota.total)
        first, chosen = 0, []
        for fitted, found in zip(batch, self.scanner.best(probes, quota, each), strict=True):
            found["probe"] -= first
            first += len(fitted.probes)
            best = self._best_pictures(found, wanted, fitted.own)
            if again and len(best):
                narrow = replace(self.scanner.within(best), progress=silent)
                chosen += narrow.best(fitted.probes, Quota(deep, deep * len(best)), each)
            else:
                chosen.append(found[np.isin(picture_keys(found), picture_keys(best))])
        return chosen

    def _best_pictures(self, windows: Table, count: int, own: Own) -> Table:
        """Return the best window of so many pictures, apart from a query's own."""
        best = best_of_each_picture(windows, 1)[: count + len(own)]
        if own:
            contents = [self.snapshot.segments[w["segment"]].contents[w["picture"]] for w in best]
            best = best[[content[:2] not in own for content in contents]]
        return best[:count]

    def _matches(self, fitted: Fitted, windows: Table) -> list[Matches]:
        """Return the matches of each of the best pictures."""
        settings = self.settings
        judge = Judge(fitted.view, fitted.probes, self.scanner, self.refiner)
        least = -math.inf if settings.min_score is None else settings.min_score
        if settings.per_image == "all" and settings.min_score is None:
            least = self.snapshot.feature.traits.likely_score
        matches = judge(windows)
        best = matches.at(matches.separate(1)[: settings.top])
        best = best.at(np.flatnonzero(best.windows["score"] >= least))
        if settings.per_image == 1:
            return [best.at(slice(at, at + 1)) for at in range(len(best.windows))]
        limit = MOST_PER_IMAGE if settings.per_image == "all" else settings.per_image
        return every_match(
            self.scanner, fitted.probes, best, limit, least, partial(judge, apart=True)
        )

    def _hits(self, fitted: Fitted, windows: Table) -> list[Hit]:
        """Return a hit for each match in each file, until there are `top` files."""
        hits, room, fold = [], self.settings.top, self.settings.fold_duplicates
        for found, boxes in self._matches(fitted, windows):
            segment, picture = int(found["segment"][0]), int(found["picture"][0])
            row = self.snapshot.segments[segment].pictures[picture]
            size, page = (int(row["width"]), int(row["height"])), int(row["page"])
            files = self.scanner.scope.files(segment, picture)
            names = [file.name for file in files]
            content = content_id((int(row["digest"]), int(row["digest_end"])), files[0].size)
            for name in names[: min(room, 1) if fold else room]:
                room -= 1
                for (number, score), box in zip(
                    found[["probe", "score"]].tolist(), boxes.tolist(), strict=True
                ):
                    probe = fitted.probes[number]
                    where = whole_pixels(box, size), score, self.snapshot.folder / name, size, page
                    how = probe.mirrored, probe.angle, tuple(names[1:]) if fold else ()
                    hits.append(Hit(fitted.query.name, name, *where, *how, content))
        return sorted(hits, key=lambda hit: -hit.score)


def _digest(example: Example) -> tuple[int, int]:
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
