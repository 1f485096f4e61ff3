"""The loop that every searcher runs in: shortlist each part, merge, and score in full."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookalike.arrays import Floats, Ints, Shape, Table
from lookalike.background.gaussian import Statistics
from lookalike.index import windows as stored
from lookalike.index.segment import Segment
from lookalike.progress import Progress, parallel
from lookalike.search.sampling import sample_windows
from lookalike.search.scope import Part, Scope, groups
from lookalike.searcher import WINDOW, Batch, Probe, Quota, Searcher

_PART_CELLS = 800_000  # a few milliseconds of scanning, so threads finish together
_CUT_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Scanner:
    """Finds templates' best windows in a scope. Results do not depend on segments or threads."""

    scope: Scope
    searcher: Searcher
    statistics: Statistics
    threads: int
    progress: Progress

    def quota(self, top: int) -> Quota:
        """Return how many windows the searcher wants scored in full, to find the best pictures."""
        return self.searcher.quota(top, sum(map(len, self.scope.pictures)))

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

        def score(share: tuple[int, Ints]) -> None:
            number, at = share
            segment = self.scope.snapshot.segments[number]
            windows["score"][at] = score_in_full(segment, probes, windows[at], self.padding)

        list(parallel(score, groups(windows["segment"]), self.threads))
        ranked = [np.empty(0, WINDOW)] * (owners.max() + 1)
        for query, at in groups(owners[windows["probe"]]):
            ranked[query] = _best_of_each_picture(self._ranked(windows[at]), per_picture)
        return ranked

    @property
    def padding(self) -> int:
        """Cells by which a window may overhang a picture's edge."""
        return self.scope.snapshot.feature.traits.padding

    def _shortlist(self, probes: Sequence[Probe], owners: Ints, quota: Quota) -> Table:
        floors = np.full(owners.max() + 1, -np.inf, np.float32)
        codec = self.scope.snapshot.codec
        plan = self.searcher.plan(
            Batch(probes, quota.per_picture, floors, self.padding, codec, self.statistics)
        )

        def shortlist(part: Part) -> Table:
            windows = self.searcher.shortlist(plan, part.segment, part.pictures)
            windows["segment"], windows["picture"] = (
                part.number,
                part.segment.levels[windows["level"], 3],
            )
            return windows

        cells = int(self.scope.table["cells"].sum())
        parts = self.scope.parts(min(_PART_CELLS, -(-cells // (4 * self.threads))))
        kept = [np.empty(0, WINDOW)] * len(floors)
        for windows in parallel(shortlist, parts, self.threads, self.progress, "Searching"):
            for query, at in groups(owners[windows["probe"]]):
                new = windows[at[windows["score"][at] >= floors[query]]]
                if len(new) and np.bincount(new["picture"]).max() > quota.per_picture:
                    new = _best_of_each_picture(
                        new[np.argsort(-new["score"], kind="stable")], quota.per_picture
                    )
                both = _joined([kept[query], new])
                if len(both) > quota.total:
                    floors[query] = np.partition(both["score"], -quota.total)[-quota.total]
                    both = both.compress(both["score"] >= floors[query])
                kept[query] = both
        return _joined(kept)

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


def _joined(tables: Sequence[Table]) -> Table:
    """Concatenate as raw bytes, which is many times quicker than field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(WINDOW)


def picture_keys(windows: Table) -> Ints:
    """Return a number for each window that is the same within a picture."""
    return np.asarray(windows["segment"].astype(np.int64) << 32 | windows["picture"])


def _best_of_each_picture(ranked: Table, count: int | None) -> Table:
    if count is None:
        return ranked
    keys = picture_keys(ranked)
    order = np.argsort(keys, kind="stable")
    place = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranked.take(np.sort(order[place < count]))


def score_in_full(
    segment: Segment, probes: Sequence[Probe], windows: Table, padding: int
) -> Floats:
    """Return the scores of a segment's windows, from every channel and in floating point."""
    scores = np.empty(len(windows), np.float32)
    for number, every in groups(windows["probe"]):
        template = probes[number].template
        for at in np.array_split(every, -(-len(every) // _CUT_AT_ONCE)):
            some = windows.take(at)
            down, across = stored.positions(segment.levels[some["level"]], template.shape, padding)
            cells = (
                stored.cut(segment, some, template.shape)
                if template.norm or template.rescore
                else None
            )
            if template.rescore and cells is not None:
                scores[at] = template.rescore(cells)
            else:
                energies = 0 if cells is None else np.einsum("nyxc,nyxc->n", cells, cells)
                scores[at] = template.score(
                    stored.products(segment, some, template.weights), energies, down * across
                )
    return scores
