"""A Gaussian over the windows of one shape, and where such Gaussians come from."""

from abc import ABC, abstractmethod
from typing import Protocol

from lookalike.core.arrays import Floats, Shape


class Gaussian(ABC):
    """The mean and covariance of windows. Every method takes and returns whole windows."""

    mean: Floats
    """(rows, columns, channels)."""

    @abstractmethod
    def dot(self, windows: Floats) -> Floats:
        """Return the covariance times each of (..., rows, columns, channels) windows."""

    @abstractmethod
    def solve(self, windows: Floats, ridge: float, *, tikhonov: bool = False) -> Floats:
        """Return (S + ridge I)^-1 x for each window x, or else (S^2 + ridge^2 I)^-1 S x."""

    def solve_roughly(self, windows: Floats, ridge: float) -> Floats:
        """Return what `solve` does, to within about a tenth where that is quicker."""
        return self.solve(windows, ridge)

    @abstractmethod
    def matrix(self) -> Floats:
        """Return the covariance of flattened windows, (d, d)."""

    def corner(self, side: int) -> Floats:
        """Return `matrix` for only the side × side cells at the windows' top left."""
        whole = self.matrix().reshape(2 * self.mean.shape)[:side, :side, :, :side, :side]
        return whole.reshape(side * side * self.mean.shape[2], -1)


class Statistics(Protocol):
    """Gives a Gaussian for any template."""

    def gaussian(self, shape: Shape) -> Gaussian:
        """Return the Gaussian of windows of this shape."""
        ...
