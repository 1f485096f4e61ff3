"""What a model or a refiner may ask about the windows that are not the query."""

from abc import ABC, abstractmethod

import numpy as np

from lookalike.core.arrays import Doubles, Floats
from lookalike.interfaces.template import Template
from lookalike.statistics.gaussian import Gaussian


class Background(ABC):
    """The collection, seen as windows of one shape, each (rows, columns, principal channels)."""

    ridge: float
    """The regularisation that suits the feature."""

    @property
    @abstractmethod
    def gaussian(self) -> Gaussian:
        """The windows' mean and covariance."""

    @abstractmethod
    def sample(self, count: int, seed: int = 0) -> Floats:
        """Return windows drawn from those that the searcher considers, fairly across pictures."""

    @abstractmethod
    def best(self, template: Template, count: int, per_picture: int = 4) -> tuple[Floats, Doubles]:
        """Return the windows that a template scores highest, best first, and their scores."""

    def calibrate(self, weights: Floats, luck: float = 1.0) -> Template:
        """Return the template whose response has mean 0 and variance 1 over the background.

        luck : the weight of the √(2 ln n) penalty for a level with n windows
        """
        weights = np.asarray(weights, dtype=np.float32).reshape(self.gaussian.mean.shape)
        variance = float(np.vdot(weights, self.gaussian.dot(weights)))
        # A collection may not vary at all in the query's direction.
        floor = 1e-4 * self.ridge * float(np.vdot(weights, weights)) + 1e-30
        weights = weights / np.float32(np.sqrt(max(variance, floor)))
        return Template(weights, bias=-float(np.vdot(weights, self.gaussian.mean)), luck=luck)
