"""The templates that models make and searchers scan."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.arrays import Doubles, Floats, Shape


@dataclass(frozen=True, eq=False)
class Template:
    """A linear filter, in one of the forms that every searcher can scan.

    A window x scores r = weights . x + bias - norm * |x|^2, or -|r - target| given a target.
    """

    weights: Floats
    """(rows, columns, channels)."""
    bias: float = 0.0
    norm: float = 0.0
    """At least 0. With 1, and weights 2q, the score is a squared Euclidean distance, negated."""
    target: float | None = None
    luck: float | None = None
    """None, unless r is in standard deviations of the background. Then it weighs the penalty
    √(2 ln n), which is about the best that chance gives among the n windows of a level."""
    rescore: Callable[[Floats], Floats] | None = None
    """Another score, (n,) for (n, rows, columns, channels), by which a shortlist is re-ranked."""

    @property
    def shape(self) -> Shape:
        """Rows and columns."""
        return self.weights.shape[0], self.weights.shape[1]

    def score(self, products: ArrayLike, energies: ArrayLike, rivals: ArrayLike) -> Doubles:
        """Return windows' scores from weights . x, |x|^2 and the windows in each one's level."""
        scores = np.asarray(products, dtype=np.float64) + self.bias
        scores -= self.norm * np.asarray(energies)
        if self.target is not None:
            scores = -np.abs(scores - self.target)
        return scores - self.handicap(rivals)

    def handicap(self, rivals: ArrayLike) -> Doubles:
        """Return what a window's score loses for being one of so many."""
        return np.asarray((self.luck or 0.0) * np.sqrt(2 * np.log(np.maximum(rivals, 1))))
