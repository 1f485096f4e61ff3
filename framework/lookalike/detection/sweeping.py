"""Scan many templates over an index, part by part, and keep finished parts for a resumed run."""

import hashlib
import io
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike.arrays import Doubles, Ints, Table
from lookalike.detection.ensemble import Ensemble
from lookalike.detection.exemplars import clipped, sizes_of
from lookalike.export.writing import write_file
from lookalike.search.matches import boxes_of
from lookalike.search.preparing import prepare
from lookalike.search.scanner import Scanner, score_in_full
from lookalike.search.scope import Part, groups
from lookalike.searcher import WINDOW, Batch

_KEEPS = (48, 384, 3072)
"""Windows in each picture, for each class and size of template: at first, and if it is crowded."""
_CROWDED = 0.8
"""The share of a shortlist that, if it is beyond chance, may hide further objects."""
_PART_PICTURES = 256


class Journal:
    """Finished parts, as files named for everything that they depend on."""

    def __init__(self, folder: Path | None) -> None:
        self._folder, self._files = folder, list[Path]()

    def recall(self, key: str, work: Callable[[], Table]) -> Table:
        """Return the windows that an earlier run left, or else find them and leave them."""
        if (folder := self._folder) is None:
            return work()
        path = folder / f"{key}.npy"
        self._files.append(path)
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        windows, content = work(), io.BytesIO()
        np.save(content, windows)
        try:
            write_file(path, content.getvalue())
        except OSError as error:
            self._folder = None
            logging.getLogger("lookalike").warning(
                "Cannot write in %s (%s), so this run cannot be resumed.",
                path.parent,
                error.strerror,
            )
        return windows

    def clear(self) -> None:
        """Delete this run's files, and no others."""
        for path in self._files:
            with suppress(OSError):
                path.unlink()


class Responses(NamedTuple):
    """Windows that templates scored highly. Each array has a row for each."""

    windows: Table
    templates: Ints
    boxes: Doubles
    """In pixels, inside the picture."""
    sizes: Doubles
    """The picture's width and height."""

    def at(self, rows: Ints) -> "Responses":
        """Return some of them."""
        return Responses._make(array.take(rows, axis=0) for array in self)


class Sweep:
    """An ensemble, ready to scan. Plans are kept, as there are thousands of probes."""

    def __init__(self, ensemble: Ensemble, scanner: Scanner, journal: Journal) -> None:
        self._scanner, self._journal, snapshot = scanner, journal, scanner.scope.snapshot
        self._probes, self._templates = ensemble.probes(snapshot)
        self._queries = np.array([probe.query for probe in self._probes], np.int64)
        self._plans, self._planning = cache(self._plan), threading.Lock()
        self._digest = hashlib.sha256(repr((scanner.searcher, _KEEPS)).encode())
        for probe in self._probes:
            template = probe.template
            self._digest.update(
                repr((probe.query, probe.levels, template.shape, template.bias)).encode()
            )
            self._digest.update(template.weights.tobytes())
        prepare(scanner)

    def parts(self) -> list[Part]:
        """Return the pictures in parts, which do not depend on the number of threads."""
        scope = self._scanner.scope
        return list(scope.parts(int(_PART_PICTURES * scope.table["cells"].mean())))

    def responses(self, part: Part) -> Responses:
        """Return each class's best windows in each of a part's pictures."""
        digest, snapshot = self._digest.copy(), self._scanner.scope.snapshot
        digest.update(
            part.segment.path.name.encode() + part.segment.pictures[part.pictures].tobytes()
        )
        windows = self._journal.recall(digest.hexdigest()[:32], lambda: self._scan(part))
        windows["segment"] = part.number
        sizes = sizes_of(snapshot, windows)
        boxes = boxes_of(snapshot, self._probes, windows) if len(windows) else np.empty((0, 4))
        boxes = clipped(boxes, sizes)
        found = Responses(windows, self._templates[windows["probe"]], boxes, sizes)
        return found.at(np.flatnonzero(boxes[:, 2:].min(axis=1) >= 1))

    def _scan(self, part: Part) -> Table:
        """Return scored windows. A shortlist that is strong to its end is made again, longer."""
        if not self._probes:
            return np.empty(0, WINDOW)
        likely, done = self._scanner.scope.snapshot.feature.traits.likely_score, []
        waiting: list[tuple[int | None, Ints, int]] = [(None, part.pictures, 0)]
        while waiting:
            only, pictures, attempt = waiting.pop()
            windows = self._shortlist(part._replace(pictures=pictures), only, _KEEPS[attempt])
            for query, at in groups(self._queries[windows["probe"]]):
                owners, strong = windows["picture"][at], windows["score"][at] >= likely
                crowded = np.bincount(owners, strong) >= _CROWDED * _KEEPS[attempt]
                crowded &= attempt + 1 < len(_KEEPS)
                done.append(windows.take(at[~crowded[owners] & (strong | (attempt == 0))]))
                if crowded.any():
                    waiting.append((query, np.flatnonzero(crowded), attempt + 1))
        return np.concatenate([np.empty(0, WINDOW), *done])

    def _shortlist(self, part: Part, query: int | None, keep: int) -> Table:
        """Return the windows of one query, or of all, scored in full."""
        scanner, segment = self._scanner, part.segment
        with self._planning:
            plan, numbers = self._plans(query, keep)
        windows = scanner.searcher.shortlist(plan, segment, part.pictures)
        windows["probe"] = numbers[windows["probe"]]
        windows["picture"] = segment.levels[windows["level"], 3]
        windows["score"] = score_in_full(segment, self._probes, windows, scanner.padding)
        return windows

    def _plan(self, query: int | None, keep: int) -> tuple[Any, Ints]:
        """Return the searcher's plan for one query or for all, and the probes that it holds."""
        scanner, numbers = self._scanner, np.flatnonzero((self._queries == query) | (query is None))
        probes = [self._probes[number] for number in numbers]
        probes = probes if query is None else [replace(probe, query=0) for probe in probes]
        floors = np.full(max(probe.query for probe in probes) + 1, -np.inf, np.float32)
        codec = scanner.scope.snapshot.codec
        batch = Batch(probes, keep, floors, scanner.padding, codec, scanner.statistics)
        return scanner.searcher.plan(batch), numbers
