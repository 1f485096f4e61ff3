"""A model that trains a scikit-learn estimator for each query. Any linear one would do.

lookalike search IMAGE --box X,Y,W,H --model logistic:cost=0.1
"""

from dataclasses import dataclass

import numpy as np

from lookalike import Background, Floats, Model, Plugin, Template, View, hookimpl, option

NUDGES = ((0, 0), (-0.03, 0), (0.03, 0), (0, -0.03), (0, 0.03))
"""Moves of the box, as shares of its size. A match seldom falls exactly on the grid of cells."""


def logistic_weights(positives: Floats, negatives: Floats, cost: float) -> Floats:
    """Return the (rows, columns, channels) weights that tell two sets of windows apart."""
    from sklearn.linear_model import LogisticRegression  # slow to import, so only when it is used

    windows = np.concatenate([positives, negatives])
    labels = np.arange(len(windows)) < len(positives)
    centred = (windows - negatives.mean(axis=0)).reshape(len(windows), -1)
    estimator = LogisticRegression(class_weight="balanced", max_iter=1000)
    # The same as `C=cost`, a name that newer versions of scikit-learn are dropping.
    estimator.fit(centred, labels, sample_weight=np.full(len(windows), cost))
    return estimator.coef_.reshape(windows.shape[1:]).astype(np.float32)


@dataclass(frozen=True)
class Logistic(Model):
    """Logistic regression between the query and windows of the collection."""

    name = "logistic"
    refinable = True  # its scores are calibrated

    cost: float = option(0.01, "C, the inverse of the regularisation", low=1e-6, high=1e3)
    negatives: int = option(500, "windows drawn at random", low=10, high=20_000)
    rounds: int = option(1, "passes over the collection for harder negatives", low=0, high=10)

    def fit(self, query: View, background: Background) -> Template:
        positives = np.concatenate([query.positives(nudge) for nudge in NUDGES])
        negatives = np.concatenate([query.negatives(), background.sample(self.negatives)])
        weights = logistic_weights(positives, negatives, self.cost)
        for _ in range(self.rounds):
            hard, _scores = background.best(Template(weights), self.negatives // 2)
            # The very best are likely to be what the user is looking for.
            negatives = np.concatenate([negatives, hard[len(hard) // 4 :]])
            weights = logistic_weights(positives, negatives, self.cost)
        return background.calibrate(weights)


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    return [Logistic]
