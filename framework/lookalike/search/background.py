"""What a model may ask about the windows that are not the query."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Shape
from lookalike.interfaces.model import Template
from lookalike.interfaces.searcher import Probe, Quota
from lookalike.statistics.gaussian import Gaussian

if TYPE_CHECKING:
    from lookalike.search.scanner import Scanner


class Background:
    """The collection, seen as windows of one shape, each (rows, columns, principal channels)."""

    def __init__(self, scanner: "Scanner", shape: Shape) -> None:
        self._scanner, self._shape = scanner, shape
        self.ridge = scanner.scope.snapshot.feature.traits.ridge
        """The regularisation that suits the feature."""

    @cached_property
    def gaussian(self) -> Gaussian:
        """The windows' mean and covariance."""
        return self._scanner.statistics.gaussian(self._shape)

    def sample(self, count: int, seed: int = 0) -> Floats:
        """Return windows drawn from those that the searcher considers, fairly across pictures."""
        return self._scanner.scope.cut(self._scanner.sample(self._shape, count, seed), self._shape)

    def best(self, template: Template, count: int, per_picture: int = 4) -> tuple[Floats, Doubles]:
        """Return the windows that a template scores highest, best first, and their scores."""
        probe = Probe(template, 0, self._shape)
        searcher = self._scanner.quota(-(-count // per_picture))
        quota = Quota(max(per_picture, searcher.per_picture), max(count, searcher.total))
        windows = self._scanner.best([probe], quota, per_picture)[0][:count]
        return self._scanner.scope.cut(windows, self._shape), windows["score"].astype(np.float64)

    def calibrate(self, weights: Floats, luck: float = 1.0) -> Template:
        """Return the template whose response has mean 0 and variance 1 over the background.

        luck : how much of the best that chance gives a level is taken off its windows' scores
        """
        weights = np.asarray(weights, dtype=np.float32).reshape(self.gaussian.mean.shape)
        variance = float(np.vdot(weights, self.gaussian.dot(weights)))
        # A collection may not vary at all in the query's direction.
        floor = 1e-4 * self.ridge * float(np.vdot(weights, weights)) + 1e-30
        weights = weights / np.float32(np.sqrt(max(variance, floor)))
        return Template(weights, bias=-float(np.vdot(weights, self.gaussian.mean)), luck=luck)
