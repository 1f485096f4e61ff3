"""Scan many templates over a part of an index."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.candidates import groups, joined
from lookalike.detection.ensemble import Ensemble
from lookalike.detection.exemplars import clipped
from lookalike.interfaces.searcher import Probe
from lookalike.search.candidates import boxes_of
from lookalike.search.scanner import Scan, Scanner
from lookalike.search.scoring import score_in_full
from lookalike.store.layer import Layer
from lookalike.store.scope import Part

_KEEPS = (48, 384, 3072)
"""Windows in each picture, for each class and size of template: at first, and if it is crowded."""
_CROWDED = 0.8
"""The share of a shortlist that, if it is beyond chance, may hide further objects."""


class Responses(NamedTuple):
    """Windows that templates scored highly. Each array has a row for each."""

    windows: Table
    """Their `probe` is a template's number in the ensemble."""
    boxes: Doubles
    """In pixels, inside the picture."""
    sizes: Doubles
    """The picture's width and height."""

    @classmethod
    def of(cls, windows: Table, ensemble: Ensemble, layer: Layer) -> "Responses":
        """Return windows with their boxes."""
        sizes = layer.sizes(windows)
        return cls(windows, clipped(boxes_of(layer, ensemble.plain, windows), sizes), sizes)

    def at(self, rows: Ints) -> "Responses":
        """Return some of them."""
        return Responses._make(array.take(rows, axis=0) for array in self)


class _Plan(NamedTuple):
    """Some of an ensemble's probes, and the searcher's plan for them."""

    probes: list[Probe]
    templates: Ints
    queries: Ints
    scan: Scan


class Sweep:
    """An ensemble, ready to scan. Only its templates travel, and a worker plans them once."""

    def __init__(self, ensemble: Ensemble, scanner: Scanner) -> None:
        self.ensemble, self.scanner = ensemble, scanner
        self._probes: tuple[list[Probe], Ints] | None = None
        self._plans: dict[tuple[int | None, int], _Plan | None] = {}
        self._planning = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Ensemble, Scanner]]:
        return Sweep, (self.ensemble.lean(), self.scanner)

    def scan(self, part: Part) -> Table:
        """Return each class's best windows in each of a part's pictures, for `Responses`.

        A shortlist that is strong to its end is made again, longer.
        """
        layer, done = self.scanner.layer, []
        likely = layer.traits.likely_score
        waiting: list[tuple[int | None, Ints, int]] = [(None, part.pictures, 0)]
        while waiting:
            only, pictures, attempt = waiting.pop()
            for query, windows in self._shortlists(
                part._replace(pictures=pictures), only, _KEEPS[attempt]
            ):
                owners, strong = windows["picture"], windows["score"] >= likely
                crowded = np.bincount(owners, strong) >= _CROWDED * _KEEPS[attempt]
                crowded &= attempt + 1 < len(_KEEPS)
                done.append(windows.compress(~crowded[owners] & (strong | (attempt == 0))))
                if crowded.any():
                    waiting.append((query, np.flatnonzero(crowded), attempt + 1))
        found = Responses.of(joined(done), self.ensemble, layer)
        return found.windows.compress(found.boxes[:, 2:].min(axis=1) >= 1)

    def _shortlists(self, part: Part, only: int | None, keep: int) -> Iterator[tuple[int, Table]]:
        """Yield one query, or each, with its windows scored in full."""
        with self._planning:
            if (only, keep) not in self._plans:
                self._plans[only, keep] = self._plan(only, keep)
        if (planned := self._plans[only, keep]) is None:
            return
        windows, padding = planned.scan.shortlist(part), self.scanner.layer.traits.padding
        windows["score"] = score_in_full(part.segment, planned.probes, windows, padding)
        queries = planned.queries[windows["probe"]]
        windows["probe"] = planned.templates[windows["probe"]]
        yield from ((query, windows.take(at)) for query, at in groups(queries))

    def _plan(self, only: int | None, keep: int) -> _Plan | None:
        """Return the plan for one query or for all, unless every template is empty."""
        probes, templates = self._probes = self._probes or self.ensemble.probes(self.scanner.layer)
        if not probes:
            return None
        queries = np.array([probe.query for probe in probes])
        if only is not None:
            chosen = np.flatnonzero(queries == only)
            probes = [replace(probes[at], query=0) for at in chosen]
            templates, queries = templates[chosen], queries[chosen]
        return _Plan(probes, templates, queries, self.scanner.plan(probes, keep))
