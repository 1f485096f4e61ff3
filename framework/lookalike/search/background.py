"""The background that a scanner sees."""

from functools import cached_property

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Shape
from lookalike.interfaces.background import Background
from lookalike.interfaces.searcher import Probe, Quota
from lookalike.interfaces.template import Template
from lookalike.search.scanner import Scanner
from lookalike.statistics.gaussian import Gaussian
from lookalike.store.sampling import sample_windows


class ScannedBackground(Background):
    """The windows of one shape in a scanner's scope."""

    def __init__(self, scanner: Scanner, shape: Shape) -> None:
        self._scanner, self._scope, self._shape = scanner, scanner.scope, shape
        self.ridge = scanner.layer.traits.ridge

    @cached_property
    def gaussian(self) -> Gaussian:
        return self._scanner.statistics.gaussian(self._shape)

    def sample(self, count: int, seed: int = 0) -> Floats:
        considered = self._scanner.searcher.population
        windows = sample_windows(self._scope, self._shape, count, seed, considered)
        return self._scope.cut(windows, self._shape)

    def best(self, template: Template, count: int, per_picture: int = 4) -> tuple[Floats, Doubles]:
        probe = Probe(template, 0, self._shape)
        searcher = self._scanner.quota(-(-count // per_picture))
        quota = Quota(max(per_picture, searcher.per_picture), max(count, searcher.total))
        windows = self._scanner.best([probe], quota, per_picture)[0][:count]
        return self._scope.cut(windows, self._shape), windows["score"].astype(np.float64)
