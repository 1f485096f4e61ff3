"""The loop that every searcher runs in: shortlist each part, merge, and score in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Runner
from lookalike.compute.threads import Result, parallel
from lookalike.core.arrays import Floats, Ints, Table
from lookalike.core.candidates import WINDOW, groups, joined
from lookalike.core.progress import silent
from lookalike.interfaces.searcher import Batch, Probe, Quota, Searcher
from lookalike.search.scoring import score_in_full
from lookalike.search.shortlists import best_of_each_picture, merge_shortlists, ranked
from lookalike.statistics.gaussian import Statistics
from lookalike.store.layer import Layer
from lookalike.store.scope import Part, Piece, Scope
from lookalike.store.segment import OWNER, Segment

_PART_CELLS = 800_000  # a few milliseconds of scanning, so threads finish together


@dataclass(frozen=True, eq=False)
class Scanner:
    """Finds templates' best windows in a scope. Results do not depend on segments or workers."""

    scope: Scope
    searcher: Searcher
    statistics: Statistics
    execution: Execution

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Scanner, (self.scope, self.searcher, self.statistics, self.execution)

    @property
    def layer(self) -> Layer:
        """The feature's cells."""
        return self.scope.layer

    @cached_property
    def runner(self) -> Runner:
        """The index's cluster, if it was opened with one, or else the threads."""
        runner = self.execution.runner(self.layer.codec_path)
        runner.require([self.searcher])
        return runner

    def each(
        self, work: Callable[[Part], Result], parts: Sequence[Part], stage: str
    ) -> Iterator[Result]:
        """Yield each part's result in order, from wherever its segment is warm."""
        return self.runner.map(work, parts, self.execution.progress, stage, _home)

    def quota(self, top: int) -> Quota:
        """Return how many windows the searcher wants scored in full, to find the best pictures."""
        return self.searcher.quota(top, len(self.scope))

    def within(self, rows: Table) -> "Scanner":
        """Return a scanner of only the pictures that these rows name."""
        return replace(self, scope=self.scope.only(rows))

    def likest(self, cells: Floats, count: int) -> "Scanner":
        """Return a scanner of the pictures whose summaries best match any of some cells."""
        from lookalike.store.summaries import best_cosines, directions, summaries_of

        wanted, table = directions(cells, self.layer.codec), self.scope.table

        def match(part: tuple[int, Ints]) -> Floats:
            summaries = summaries_of(self.layer.segments[part[0]])
            return best_cosines(summaries["centres"], summaries["starts"], part[1], wanted)

        parts = parallel(match, self.scope.pictures.items(), self.execution.threads)
        cosines = np.concatenate(list(parts))
        last = np.partition(cosines, -min(count, len(cosines)))[-min(count, len(cosines))]
        return self.within(table.compress(cosines >= last))

    def quietly(self) -> "Scanner":
        """Return one that reports no progress."""
        return replace(self, execution=replace(self.execution, progress=silent))

    def plan(self, probes: Sequence[Probe], keep: int) -> "Scan":
        """Return a pass that shortlists so many windows for each query in each picture."""
        floors = np.full(max(probe.query for probe in probes) + 1, -np.inf, np.float32)
        padding, codec = self.layer.traits.padding, self.layer.codec
        plan = self.searcher.plan(Batch(probes, keep, floors, padding, codec, self.statistics))
        return Scan(self.searcher, plan, floors)

    def score(self, probes: Sequence[Probe], windows: Table) -> Table:
        """Return windows from any segments, scored in full, in any order."""
        segments, work = self.layer.segments, partial(_score, probes, self.layer.traits.padding)
        shares = [_Share(segments[n], windows.take(at)) for n, at in groups(windows["segment"])]
        return self.runner.reduce(work, joined, shares, _home)

    def best(
        self, probes: Sequence[Probe], quota: Quota, per_picture: int | None = None
    ) -> list[Table]:
        """Return each query's windows, scored in full, best first, at most so many a picture."""
        owners, scan = (
            np.array([probe.query for probe in probes]),
            self.plan(probes, quota.per_picture),
        )
        if self.searcher.whole_segments:
            pieces = self.scope.pieces(math.inf, 1)
        else:
            pieces = self.scope.pieces(_PART_CELLS, 4 * self.execution.threads)
        work, merge = partial(_scan, scan), partial(merge_shortlists, owners, quota, scan.floors)
        windows = self.runner.reduce(
            work, merge, pieces, _home, self.execution.progress, "Searching"
        )
        windows, best = self.score(probes, windows), [np.empty(0, WINDOW)] * len(scan.floors)
        for query, at in groups(owners[windows["probe"]]):
            own = windows.take(at)
            own = ranked(own, self.layer, (own[key] for key in ("x", "y", "level", "probe")))
            best[query] = best_of_each_picture(own, per_picture)
        return best


class Scan(NamedTuple):
    """A searcher, with its plan for one pass."""

    searcher: Searcher
    plan: Any
    floors: Floats
    """Those of the plan's batch."""

    def shortlist(self, part: Part) -> Table:
        """Return the promising windows of some pictures, with rough scores."""
        if not len(part.pictures):
            return np.empty(0, WINDOW)
        windows = self.searcher.shortlist(self.plan, part.segment, part.pictures)
        windows["segment"] = part.number
        windows["picture"] = part.segment.levels[windows["level"], OWNER]
        return windows


class _Share(NamedTuple):
    segment: Segment
    windows: Table


def _home(item: Part | Piece | _Share) -> str:
    return item.segment.path.name


def _scan(scan: Scan, piece: Piece) -> Table:
    return scan.shortlist(piece.part())


def _score(probes: Sequence[Probe], padding: int, share: _Share) -> Table:
    share.windows["score"] = score_in_full(share.segment, probes, share.windows, padding)
    return share.windows
