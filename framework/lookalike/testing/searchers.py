"""What a Searcher promises."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.candidates import WINDOW
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Batch, Searcher
from lookalike.interfaces.template import Template
from lookalike.search.preparation import prepare
from lookalike.store.segment import OWNER, Segment
from lookalike.testing.pictures import scene
from lookalike.testing.promises import (
    check_plugin,
    check_steady,
    promise,
    require,
    require_array,
    require_finite,
    require_same,
    shipped,
)
from lookalike.testing.testbed import QUERIES, Testbed, Tints

_KEEP = 4
_ROUNDING = 1e-3  # of a cell


class _Pass:
    """One pass of a searcher over a testbed's pictures, with the default model's templates."""

    def __init__(self, searcher: Searcher, testbed: Testbed) -> None:
        search = testbed.start()
        scanner = replace(search.dense[0].scanner, searcher=searcher)
        prepare(scanner)
        self.searcher, self.segment = searcher, scanner.layer.segments[0]
        self.pictures = scanner.scope.pictures[0]
        probes = [
            replace(probe, query=number)
            for number, query in enumerate(QUERIES)
            for probe in search.context(query).probes
        ]
        floors = np.full(len(QUERIES), -np.inf, np.float32)
        codec, padding = scanner.layer.codec, scanner.layer.traits.padding
        self.batch = Batch(probes, _KEEP, floors, padding, codec, scanner.statistics)

    def shortlist(self, batch: Batch, pictures: Ints) -> Table:
        """Return windows that have been checked to be of these probes and pictures."""
        windows = self.searcher.shortlist(self.searcher.plan(batch), self.segment, pictures)
        _require_windows(windows, self.segment, pictures)
        require_finite(windows["score"])
        require(np.isin(windows["probe"], range(len(batch.probes))).all(), "got an unknown probe")
        return windows

    def best(self, windows: Table, batch: Batch) -> Doubles:
        """Return the best score by query and picture, or 0 where there is no window."""
        queries = np.array([probe.query for probe in batch.probes])[windows["probe"]]
        best = np.full((len(batch.floors), len(self.pictures)), -np.inf)
        np.maximum.at(
            best, (queries, self.segment.levels[windows["level"], OWNER]), windows["score"]
        )
        return np.where(np.isfinite(best), best, 0)


def check_searcher(searcher: Searcher | str) -> None:
    """Raise `BrokenPromiseError` unless a searcher, or the installed one so named, is sound."""
    plugin = Registry().resolve(Searcher, searcher)
    check_plugin(plugin)
    with promise(plugin, "`quota` leaves room for the pictures that are wanted"):
        quota = plugin.quota(50, 1000)
        require(quota.per_picture >= 1 and quota.total >= 50, f"got {quota} for the best 50")
    testbed, unusual = Testbed(), Testbed(Tints())
    with serial_blas:
        if plugin.prepares is not None:
            _check_preparing(plugin)
        run = _Pass(plugin, testbed)
        _check_windows(run)
        _check_independence(run)
        with promise(plugin, "it works with any feature"):
            other = _Pass(plugin, unusual)
            require(len(other.shortlist(other.batch, other.pictures)), "it found no window")
    with promise(plugin, "`population` returns None, or `make_windows` of the pictures asked"):
        some, shape = run.pictures[1::2], run.batch.probes[0].template.shape
        if (population := plugin.population(run.segment, some, shape)) is not None:
            _require_windows(population, run.segment, some)
    # One that looks only at some windows may have none that frames an object.
    share, how_many = (1, "all") if population is None else (0.25, "some")
    with promise(plugin, f"a search with it finds {how_many} of the planted objects"):
        testbed.require_finds(share, searcher=plugin)
    for form, model in (("norm", "euclidean"), ("target", "efm:literal=yes")):
        with promise(plugin, f"it takes a template with a `{form}`, or `plan` refuses it"):
            if _accepts(run, testbed.start(model=model).examine(QUERIES[0]).template):
                testbed.require_finds(share / 2, searcher=plugin, model=model)


def _accepts(run: _Pass, template: Template) -> bool:
    with suppress(LookalikeError):
        probe = replace(run.batch.probes[0], template=template)
        run.searcher.plan(replace(run.batch, probes=[probe]))
        return True
    return False


def _require_windows(windows: Table, segment: Segment, pictures: Ints) -> None:
    require_array(windows, WINDOW)
    require(windows.ndim == 1, f"got shape {windows.shape}")
    levels = [level for picture in pictures for level in segment.levels_of(picture)]
    require(np.isin(windows["level"], levels).all(), "got a level of some other picture")


def _check_preparing(searcher: Searcher) -> None:
    pictures = [np.asarray(scene(*each)) for each in ((0, (160, 120)), (1, (500, 12)))]
    with promise(searcher, "`prepare` makes float32 rows of one length from read-only pixels"):
        results = list(map(searcher.prepare, pictures))
        for rows in results:
            require_array(rows, np.float32)
            require(rows.ndim and rows.shape[1:] == results[0].shape[1:], f"got {rows.shape}")
    check_steady(searcher, "prepare", lambda copy, at: copy.prepare(pictures[at]), len(pictures))


def _check_windows(run: _Pass) -> None:
    searcher, batch, segment = run.searcher, run.batch, run.segment
    with promise(searcher, "`shortlist` returns `make_windows` of the pictures asked, if any fit"):
        # A picture alone may be too small for every template.
        windows = np.concatenate([run.shortlist(batch, one) for one in run.pictures[:, np.newaxis]])
    levels = segment.levels[windows["level"]]
    with promise(searcher, "a window overhangs its level by at most `batch.padding`"):
        shapes = np.array([probe.template.shape for probe in batch.probes])[windows["probe"]]
        for axis, name in enumerate("yx"):
            beyond = windows[name] + shapes[:, axis] * windows[f"{name}_step"] - levels[:, 1 + axis]
            most = np.max([-windows[name], beyond], initial=0)
            require(most <= batch.padding + _ROUNDING, f"one overhangs by {most:g} cells in {name}")
    with promise(searcher, "a probe is tried only on a picture's first `probe.levels` levels"):
        depths = windows["level"] - segment.pictures["level"][levels[:, 3]]
        limits = np.array([probe.levels for probe in batch.probes])[windows["probe"]]
        require(np.all(depths < limits), "got a window in a coarser level")


def _check_independence(run: _Pass) -> None:
    searcher, batch, segment = run.searcher, run.batch, run.segment
    roomiest = np.argsort(-segment.pictures["width"] * segment.pictures["height"])[:3]
    parts, plan = np.sort(roomiest)[:, np.newaxis], searcher.plan(batch)

    def scan(copy: Searcher, part: int) -> Doubles:
        used = plan if copy is searcher else copy.plan(shipped(batch))
        return run.best(copy.shortlist(used, segment, parts[part]), batch)

    check_steady(searcher, "shortlist", scan, len(parts))
    with promise(searcher, "its plan can be pickled, for a cluster"):
        shipped(plan)
    with promise(searcher, "a picture's scores do not depend on the other pictures"):
        together = run.best(run.shortlist(batch, np.concatenate(parts)), batch)
        require_same(together, np.sum([scan(searcher, at) for at in range(len(parts))], axis=0))
    with promise(searcher, "a query's scores do not depend on the other queries"):
        for query, expected in enumerate(together):
            probes = [replace(probe, query=0) for probe in batch.probes if probe.query == query]
            alone = replace(batch, probes=probes, floors=batch.floors[:1])
            require_same(expected, run.best(run.shortlist(alone, np.concatenate(parts)), alone)[0])
