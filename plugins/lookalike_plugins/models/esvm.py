"""The exemplar SVM of Malisiewicz, Gupta and Efros (2011), with hard-negative mining."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookalike import Background, Doubles, Floats, Template, View, option
from lookalike_plugins.models.linear import Linear, flat

_FIRST_NEGATIVES = 200
_MINED = 400
"""The most windows that one pass over the collection adds."""
_ALIKE = 3.0
"""Standard deviations of the whitened template above which a window may be a true match."""


class Solution(NamedTuple):
    """A linear SVM, and the value of its objective on the windows that it was trained on."""

    weights: Floats
    bias: float
    objective: float


def train(windows: Floats, gram: Floats, signs: Doubles, costs: Doubles) -> Solution:
    """Minimise |w|^2 / 2 + sum(cost * max(0, 1 - sign * (w . x + bias))).

    windows, gram : (n, d), and their (n, n) products
    """
    from sklearn.svm import SVC

    svm = SVC(kernel="precomputed", tol=1e-4).fit(gram, signs, sample_weight=costs)
    weights = svm.dual_coef_[0].astype(np.float32) @ windows[svm.support_]
    bias = float(svm.intercept_[0])
    losses = np.maximum(1 - signs * (windows @ weights + bias), 0)
    return Solution(weights, bias, float(weights @ weights / 2 + costs @ losses))


@dataclass(frozen=True)
class Esvm(Linear):
    """A linear SVM between the query and the collection's windows that are unlike it. Slow."""

    name = "esvm"

    cost: float = option(0.01, "C, the price of a negative's hinge loss", low=1e-6, high=100)
    weight: float = option(50.0, "how many times more an example costs", low=0.01, high=1e4)
    cache: int = option(2000, "the most negatives kept", low=10, high=10_000)
    rounds: int = option(10, "the most passes over the collection", low=0, high=1000)
    tolerance: float = option(
        0.05, "stop when new negatives add at most this share to the objective", low=0, high=1
    )
    per_picture: int = option(10, "the most negatives from a picture in a pass", low=1, high=_MINED)
    literal: bool = option(False, "as in the paper: windows like the query are negatives too")

    def weights(self, query: View, background: Background) -> Floats:
        positives, gaussian = query.positives(), background.gaussian
        normal = gaussian.solve(positives.mean(axis=0) - gaussian.mean, background.ridge)
        judge = background.calibrate(normal)

        def unlike(windows: Floats) -> Floats:
            """Leave out possible matches, which would be the hardest negatives of all."""
            return (
                windows
                if self.literal
                else windows[windows @ judge.weights.ravel() + judge.bias < _ALIKE]
            )

        def hardest(solution: Solution) -> Floats:
            template = Template(solution.weights.reshape(positives.shape[1:]), solution.bias)
            return unlike(flat(background.best(template, _MINED, self.per_picture)[0]))

        first = unlike(flat(background.sample(_FIRST_NEGATIVES)))
        if not len(first):  # the whole collection is like the query
            first = gaussian.mean.reshape(1, -1)
        return self.mine(flat(positives), flat(query.negatives()), first, hardest).weights

    def mine(
        self,
        positives: Floats,
        negatives: Floats,
        first: Floats,
        hardest: Callable[[Solution], Floats],
    ) -> Solution:
        """Train and mine by turns. Windows are (n, d).

        positives, negatives : the query's examples, which never leave the cache
        first : the cache to start from
        hardest : gives the windows of the collection that a solution scores highest
        """
        examples = len(positives) + len(negatives)
        windows = np.concatenate([positives, negatives, _unseen(first, set())[: self.cache]])
        gram = windows @ windows.T

        def solve() -> Solution:
            places = np.arange(len(windows))
            signs = np.where(places < len(positives), 1.0, -1.0)
            costs = self.cost * np.where(places < examples, self.weight, 1)
            return train(windows, gram, signs, costs)

        solution = solve()
        for _ in range(self.rounds):
            new = _unseen(hardest(solution), {window.tobytes() for window in windows[examples:]})
            losses = np.maximum(1 + new @ solution.weights + solution.bias, 0)
            if self.cost * losses.sum() <= self.tolerance * solution.objective:
                break
            # The easiest negatives make room. Half the cache stays, with the support vectors.
            new = new[losses > 0][: self.cache // 2]
            hard = np.argsort(-windows[examples:] @ solution.weights, kind="stable")
            kept = np.concatenate([np.arange(examples), examples + hard[: self.cache - len(new)]])
            windows = np.concatenate([windows[kept], new])
            products = new @ windows.T
            gram = np.block([[gram[np.ix_(kept, kept)], products[:, : len(kept)].T], [products]])
            solution = solve()
        return solution


def _unseen(windows: Floats, seen: set[bytes]) -> Floats:
    """Return the windows that are not among those seen, in order and once each."""
    places = {window.tobytes(): place for place, window in enumerate(windows)}
    return windows[[place for key, place in places.items() if key not in seen]]
