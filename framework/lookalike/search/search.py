"""One search, from queries to hits."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lookalike.arrays import Doubles, Table
from lookalike.background.background import Background
from lookalike.background.choosing import choose_statistics
from lookalike.errors import DamageError, LookalikeError
from lookalike.hits import Hit, Hits
from lookalike.index.segment import digest_of
from lookalike.index.snapshot import Snapshot
from lookalike.model import Model
from lookalike.progress import Progress, parallel, serial_blas
from lookalike.search.advice import advice_on
from lookalike.search.examining import Examination
from lookalike.search.matches import boxes_of, every_match, whole_pixels
from lookalike.search.preparing import prepare
from lookalike.search.probes import fit_probes
from lookalike.search.query import Query
from lookalike.search.scanner import Scanner
from lookalike.search.scope import Scope
from lookalike.search.settings import MOST_PER_IMAGE, Settings, as_list
from lookalike.search.view import Patch, View
from lookalike.searcher import Probe, Searcher

_QUERIES_A_PASS = 64

OnError = Callable[[Query, LookalikeError], None]


@dataclass(frozen=True, eq=False)
class Fitted:
    """A query that is ready to scan."""

    query: Query
    view: View
    probes: list[Probe]
    own: set[tuple[tuple[int, int], int]]
    """The digests and pages to leave out."""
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
        return Hits(hits, names, notes)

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
        for query, outcome in zip(queries, attempts, strict=True):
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
        own = {
            (
                digest_of(
                    example.image if isinstance(example.image, bytes) else Path(example.image)
                ),
                example.page,
            )
            for example in (*query.positives, *query.negatives)
            if settings.exclude_own and isinstance(example.image, str | os.PathLike | bytes)
        }
        return Fitted(query, view, probes, own, list(advice_on(query.name, positives[0], snapshot)))

    def examine(self, query: Query) -> Examination:
        """Return a query's first template, with what it was made from."""
        fitted, snapshot = self.fit(query), self.snapshot
        background = Background(self.miner, fitted.view.shape)
        template = fitted.probes[0].template
        return Examination(fitted.view, template, background, snapshot.feature, snapshot.codec)

    def scan(self, batch: Sequence[Fitted]) -> list[Table]:
        """Return, for each query, the best window of each of its best pictures."""
        if not batch:
            return []
        probes = [
            replace(probe, query=number)
            for number, fitted in enumerate(batch)
            for probe in fitted.probes
        ]
        top = min(self.settings.top, self.snapshot.pages) + max(len(fitted.own) for fitted in batch)
        ranked = self.scanner.best(probes, self.scanner.quota(top), per_picture=1)
        first, chosen = 0, []
        for fitted, windows in zip(batch, ranked, strict=True):
            windows = windows[:top]
            windows["probe"] -= first
            first += len(fitted.probes)
            if fitted.own:
                contents = [
                    self.snapshot.segments[w["segment"]].contents[w["picture"]] for w in windows
                ]
                windows = windows[[content[:2] not in fitted.own for content in contents]]
            chosen.append(windows[: self.settings.top])
        return chosen

    def _hits(self, fitted: Fitted, best: Table) -> list[Hit]:
        settings, snapshot = self.settings, self.snapshot
        least = -math.inf if settings.min_score is None else settings.min_score
        best = best[best["score"] >= least]
        boxes: Sequence[Doubles]
        if settings.per_image == 1:
            matches = [best[at : at + 1] for at in range(len(best))]
            boxes = list(boxes_of(snapshot, fitted.probes, best)[:, np.newaxis])
        else:
            if settings.per_image == "all" and settings.min_score is None:
                least = snapshot.feature.traits.likely_score
            limit = MOST_PER_IMAGE if settings.per_image == "all" else settings.per_image
            matches = every_match(self.scanner, fitted.probes, best, limit, least)
            boxes = [boxes_of(snapshot, fitted.probes, windows) for windows in matches]

        hits, room = [], settings.top
        for windows, placed in zip(matches, boxes, strict=True):
            segment, picture = int(windows["segment"][0]), int(windows["picture"][0])
            row = snapshot.segments[segment].pictures[picture]
            size = int(row["width"]), int(row["height"])
            names = [file.name for file in self.scanner.scope.files(segment, picture)]
            for name in names[: min(room, 1 if settings.fold_duplicates else room)]:
                room -= 1
                others = tuple(names[1:]) if settings.fold_duplicates else ()
                for window, box in zip(windows, placed.tolist(), strict=True):
                    probe = fitted.probes[window["probe"]]
                    hits.append(
                        Hit(
                            fitted.query.name,
                            name,
                            whole_pixels(box, size),
                            float(window["score"]),
                            snapshot.folder / name,
                            size,
                            int(row["page"]),
                            probe.mirrored,
                            probe.angle,
                            others,
                        )
                    )
        return sorted(hits, key=lambda hit: -hit.score)
