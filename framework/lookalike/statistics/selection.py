"""Which statistics a search uses."""

from dataclasses import dataclass
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Shape
from lookalike.core.errors import LookalikeError
from lookalike.statistics.gaussian import Gaussian, Statistics
from lookalike.statistics.sample import representatives
from lookalike.statistics.stationary import Stationary, load_generic
from lookalike.store.bundles import read_bundle
from lookalike.store.layer import Layer
from lookalike.store.scope import Scope

_LOADED = WeakKeyDictionary[Layer, dict[str, Stationary]]()


def choose_statistics(layer: Layer, kind: str, execution: Execution) -> Statistics:
    """Return 'generic', 'collection' or 'full' statistics, or for 'auto' the best at hand."""
    if kind == "full":
        from lookalike.statistics.full import Full

        return Full(layer, execution, Chosen(layer, "auto", execution))
    return Chosen(layer, kind, execution).loaded()


@dataclass(frozen=True)
class Chosen:
    """A layer's stationary statistics by name, so that they need not travel to a worker."""

    layer: Layer
    kind: str
    execution: Execution

    def gaussian(self, shape: Shape) -> Gaussian:
        """Return the Gaussian of windows of this shape."""
        return self._stationary().gaussian(shape)

    def loaded(self) -> Self:
        """Return it, having raised now if the statistics cannot be had."""
        self._stationary()
        return self

    def _stationary(self) -> Stationary:
        layer, kind = self.layer, self.kind
        if kind == "auto":
            generic = layer.feature.generic_statistics and not layer.entry.background
            kind = "generic" if generic else "collection"
        loaded = _LOADED.setdefault(layer.opened, {})
        if kind not in loaded:
            loaded[kind] = self._own() if kind == "collection" else _generic(layer)
        return loaded[kind]

    def _own(self) -> Stationary:
        layer = self.layer
        if layer.entry.background:
            return Stationary(**read_bundle(layer.snapshot.root / layer.entry.background))
        from lookalike.statistics.estimation import estimate

        return estimate(scope := Scope(layer), representatives(scope), self.execution)


def _generic(layer: Layer) -> Stationary:
    feature = layer.feature
    if not feature.generic_statistics:
        raise LookalikeError(
            f"The feature {feature.spec!r} has no generic statistics."
            " Use `background='collection'`."
        )
    codec, statistics = load_generic(feature.generic_statistics)
    if np.array_equal(codec.basis, layer.codec.basis):
        return statistics
    return statistics.turned(codec.basis.T @ layer.codec.basis)
