"""The loop that every searcher runs in: shortlist each part, merge, and score in full."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.runners import Runner
from lookalike.compute.threads import Result
from lookalike.core.arrays import Ints, Shape, Table
from lookalike.core.candidates import WINDOW, groups, joined
from lookalike.core.progress import Progress, silent
from lookalike.interfaces.searcher import Batch, Probe, Quota, Searcher
from lookalike.search.scoring import score_in_full
from lookalike.search.shortlists import best_of_each_picture, leaders
from lookalike.statistics.gaussian import Gaussian, Statistics
from lookalike.statistics.selection import choose_statistics
from lookalike.store.sampling import sample_windows
from lookalike.store.scope import Part, Piece, Scope
from lookalike.store.segment import Segment
from lookalike.store.snapshot import Snapshot

_PART_CELLS = 800_000  # a few milliseconds of scanning, so threads finish together


@dataclass(frozen=True, eq=False)
class Scanner:
    """Finds templates' best windows in a scope. Results do not depend on segments or workers."""

    scope: Scope
    searcher: Searcher
    statistics: Statistics
    threads: int
    progress: Progress

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Scanner, (self.scope, self.searcher, self._named_statistics(), 1, silent)

    @cached_property
    def runner(self) -> Runner:
        """The index's cluster, if it was opened with one, or else the threads."""
        runner = self.scope.snapshot.runner(self.threads)
        runner.require([self.searcher])
        return runner

    def each(
        self, work: Callable[[Part], Result], parts: Sequence[Part], stage: str
    ) -> Iterator[Result]:
        """Yield each part's result in order, from wherever its segment is warm."""
        return self.runner.map(work, parts, self.progress, stage, _home)

    def quota(self, top: int) -> Quota:
        """Return how many windows the searcher wants scored in full, to find the best pictures."""
        return self.searcher.quota(top, len(self.scope))

    def within(self, rows: Table) -> "Scanner":
        """Return a scanner of only the pictures that these rows name."""
        return replace(self, scope=self.scope.only(rows))

    def sample(self, shape: Shape, count: int, seed: int) -> Table:
        """Return random windows from among those that the searcher considers."""
        return sample_windows(self.scope, shape, count, seed, self.searcher)

    def best(
        self, probes: Sequence[Probe], quota: Quota, per_picture: int | None = None
    ) -> list[Table]:
        """Return each query's windows, scored in full, best first, at most so many a picture."""
        owners = np.array([probe.query for probe in probes])
        windows = self._shortlist(probes, owners, quota)
        segments = self.scope.snapshot.segments
        shares = [_Share(segments[n], windows.take(at)) for n, at in groups(windows["segment"])]
        windows = self.runner.reduce(partial(_score, probes, self.padding), joined, shares, _home)
        ranked = [np.empty(0, WINDOW)] * (owners.max() + 1)
        for query, at in groups(owners[windows["probe"]]):
            ranked[query] = best_of_each_picture(self._ranked(windows.take(at)), per_picture)
        return ranked

    @property
    def padding(self) -> int:
        """Cells by which a window may overhang a picture's edge."""
        return self.scope.snapshot.feature.traits.padding

    def _shortlist(self, probes: Sequence[Probe], owners: Ints, quota: Quota) -> Table:
        floors = np.full(owners.max() + 1, -np.inf, np.float32)
        codec = self.scope.snapshot.codec
        statistics = self._named_statistics()
        plan = self.searcher.plan(
            Batch(probes, quota.per_picture, floors, self.padding, codec, statistics)
        )
        if self.searcher.whole_segments:
            pieces = self.scope.pieces(math.inf, 1)
        else:
            pieces = self.scope.pieces(_PART_CELLS, 4 * self.threads)
        work, merge = partial(_scan, self.searcher, plan), partial(leaders, owners, quota, floors)
        return self.runner.reduce(work, merge, pieces, _home, self.progress, "Searching")

    def _named_statistics(self) -> Statistics:
        """Return the statistics by name if they are the index's, so that they need not travel."""
        snapshot = self.scope.snapshot
        kinds = [
            kind for kind, each in list(snapshot.statistics.items()) if each is self.statistics
        ]
        return _Named(snapshot, kinds[0]) if kinds else self.statistics

    def _ranked(self, windows: Table) -> Table:
        """Sort by score. Ties go by the picture's content, then by place."""
        digests, pages = np.empty((2, len(windows)), np.int64)
        for number, at in groups(windows["segment"]):
            pictures = self.scope.snapshot.segments[number].pictures
            digests[at], pages[at] = (
                pictures[key][windows["picture"][at]] for key in ("digest", "page")
            )
        if len(np.unique(windows["score"])) == len(windows):
            return windows.take(np.argsort(-windows["score"]))
        places = [windows[key] for key in ("x", "y", "level", "probe")]
        return windows.take(np.lexsort((*places, pages, digests, -windows["score"])))


class _Named(NamedTuple):
    snapshot: Snapshot
    kind: str

    def gaussian(self, shape: Shape) -> Gaussian:
        return choose_statistics(self.snapshot, self.kind, 1, silent).gaussian(shape)


class _Share(NamedTuple):
    segment: Segment
    windows: Table


def _home(item: Part | Piece | _Share) -> str:
    return item.segment.path.name


def _scan(searcher: Searcher, plan: Any, piece: Piece) -> Table:
    number, segment, pictures = piece.part()
    if not len(pictures):
        return np.empty(0, WINDOW)
    windows = searcher.shortlist(plan, segment, pictures)
    windows["segment"], windows["picture"] = number, segment.levels[windows["level"], 3]
    return windows


def _score(probes: Sequence[Probe], padding: int, share: _Share) -> Table:
    share.windows["score"] = score_in_full(share.segment, probes, share.windows, padding)
    return share.windows
