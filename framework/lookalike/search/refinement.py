"""Which refiners a search uses, and what they work with."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.threads import Item, Result, parallel
from lookalike.core.arrays import Floats, Shape, Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import CANDIDATE, groups
from lookalike.core.errors import LookalikeError
from lookalike.interfaces.background import Background
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.matcher import Cutout, Matcher
from lookalike.interfaces.plugin import shown
from lookalike.interfaces.refiner import Context, Refiner
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Probe
from lookalike.interfaces.view import View
from lookalike.pictures.reader import Picture
from lookalike.search.background import ScannedBackground
from lookalike.search.originals import Originals
from lookalike.search.scanner import Scanner
from lookalike.store.windows import warped_windows


class Refiners(NamedTuple):
    """A search's refiners, in the order that they run."""

    by_feature: dict[str, list[Refiner]]
    """For each scan by itself."""
    joint: list[Refiner]
    """For the candidates of all scans and matchers together."""

    @classmethod
    def usual(
        cls, features: Sequence[Feature], matchers: Sequence[Matcher], registry: Registry
    ) -> "Refiners":
        """Return those that the features and matchers ask for."""

        def named(specs: Iterable[str]) -> list[Refiner]:
            return [registry.resolve(Refiner, s) for s in dict.fromkeys(specs) if s != "none"]

        by_feature = {each.name: named([each.traits.refinement]) for each in features}
        return cls(by_feature, named(each.refinement for each in matchers))

    @classmethod
    def chained(cls, features: Sequence[Feature], chain: Sequence[Refiner]) -> "Refiners":
        """Return the user's own. Up to the last that reads windows, each scan gets them apart."""
        apart = max((n for n, refiner in enumerate(chain, 1) if refiner.reads_windows), default=0)
        return cls({each.name: list(chain[:apart]) for each in features}, list(chain[apart:]))

    @property
    def specs(self) -> list[str]:
        """Each one's name and changed options."""
        every = [*(each for chain in self.by_feature.values() for each in chain), *self.joint]
        return list(dict.fromkeys(each.spec for each in every))


class Chain:
    """Refiners that work on one query. Each is planned when it first has candidates."""

    def __init__(self, refiners: Sequence[Refiner], context: Context) -> None:
        self._refiners, self._context = refiners, context
        self._plans: dict[int, Any] = {}

    def __call__(self, candidates: Table, *, apart: bool = False) -> Table:
        """Return what the last refiner leaves, given candidates that come best first."""
        for place, refiner in enumerate(self._refiners):
            if not len(candidates):
                break
            if place not in self._plans:
                self._plans[place] = refiner.plan(self._context)
            candidates = _checked(
                refiner, refiner.refine(self._plans[place], candidates.copy(), apart)
            )
            candidates = candidates.take(np.argsort(-candidates["score"], kind="stable"))
        return candidates


def _checked(refiner: Refiner, refined: Any) -> Table:
    """Return a refiner's result, without the rows that it has scored minus infinity."""
    if not isinstance(refined, np.ndarray) or refined.dtype != CANDIDATE or refined.ndim != 1:
        raise LookalikeError(
            f"The refiner {refiner.name!r} must return its candidates; got {shown(refined)}."
        )
    kept = refined.compress(refined["score"] != -np.inf)
    if not (np.isfinite(kept["score"]).all() and np.isfinite(kept["box"]).all()):
        raise LookalikeError(
            f"The refiner {refiner.name!r} gave a score or box that is not finite."
        )
    return kept


class QueryContext(Context):
    """What one feature's scanner and the index's originals can tell a refiner."""

    def __init__(
        self,
        top: int,
        feature: Feature,
        scanner: Scanner,
        view: View,
        probes: Sequence[Probe],
        originals: Originals,
        examples: Callable[[], Sequence[Cutout]],
    ) -> None:
        self.top, self.feature, self.view, self.probes = top, feature, view, probes
        self.codec, self.segments = scanner.layer.codec, scanner.layer.segments
        self._scanner, self._originals, self._examples = scanner, originals, examples

    @cached_property
    def examples(self) -> Sequence[Cutout]:
        return self._examples()

    def background(self, shape: Shape) -> Background:
        return ScannedBackground(self._scanner, shape)

    def cut(self, windows: Table, shape: Shape) -> Floats:
        return self._scanner.scope.cut(windows, shape)

    def cells(self, candidates: Table) -> Floats:
        layer, view = self._scanner.layer, self.view
        cells = np.empty((len(candidates), *view.shape, self.codec.channels), np.float32)
        boxes = candidates["box"] / np.tile(layer.sizes(candidates), 2)
        for number, at in groups(candidates["segment"]):
            pictures = candidates["picture"][at]
            windows = warped_windows(
                self.segments[number], pictures, boxes[at], view.shape, view.extent
            )
            windows["segment"] = number
            cells[at] = self.cut(windows, view.shape)
        if layer.mirror is not None:
            cells[candidates["mirrored"]] = cells[candidates["mirrored"], :, ::-1] @ layer.mirror
        return cells

    def pixels(self, candidate: np.void, region: Box, scale: float = 1) -> Picture | None:
        key = int(candidate["segment"]), int(candidate["picture"])
        return self._originals.read(*key, region, min(scale, 1))

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(parallel(work, items, self._scanner.execution.threads))
