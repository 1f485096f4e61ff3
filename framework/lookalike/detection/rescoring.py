"""Learn what a candidate's context is worth, from templates that have not seen its picture."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.compute.suppression import suppress
from lookalike.core.arrays import Doubles, Flags, Floats, Ints, Table
from lookalike.core.boxes import overlaps
from lookalike.core.candidates import WINDOW, groups, picture_keys
from lookalike.core.progress import Progress
from lookalike.detection.context import Candidates, candidates, scenes_of
from lookalike.detection.ensemble import Ensemble
from lookalike.detection.exemplars import Truth
from lookalike.detection.sweep import Responses
from lookalike.evaluation.metrics import OVERLAP
from lookalike.search.candidates import OVERLAP as SEPARATE
from lookalike.store.layer import Layer

_FEWEST = 20
"""Objects found again, and wrong candidates, without which a class learns nothing."""
_DROPPED = 0.5
"""The share of a class's shortlisted windows that are under its floor."""
_HIGHEST_FLOOR = 0.25
"""As a share of `Traits.likely_score`, for a set in which every picture shows the class."""
_FREEDOM = 0.1
"""The regression's C."""
_EASY = 10_000
"""Weak wrong candidates that it is shown."""

FOUND = np.dtype([("window", WINDOW), ("box", np.float64, 4), ("chance", np.float64)])
"""A detection: its best response, the box that the responses agree on, and its score."""


@dataclass(frozen=True, eq=False)
class Rescoring:
    """For each class, a logistic regression from context to the chance of being right."""

    floors: Floats
    """The normalised score under which a response is dropped."""
    weights: Sequence[Floats]
    """A bias, and then weights for the first columns of the context."""
    thresholds: Floats
    """The chance from which a detection is reported, unless the user says."""

    def apply(self, windows: Table, ensemble: Ensemble, layer: Layer) -> Table:
        """Return, as `FOUND`, each class's separate candidates that reach its threshold."""
        tables = [np.empty(0, FOUND)]
        for label, pooled in _each_class(windows, ensemble, self.floors, layer):
            kept, chances = _separate(pooled, self.weights[label])
            found = np.empty(len(kept), FOUND)
            found["window"], found["box"] = pooled.leaders.windows[kept], pooled.boxes[kept]
            found["chance"] = chances
            tables.append(found[chances >= self.thresholds[label]])
        return np.concatenate(tables)

    def digest(self) -> bytes:
        """Return a hash of all its numbers."""
        arrays = [self.floors, self.thresholds, *self.weights]
        return hashlib.sha256(repr([each.tolist() for each in arrays]).encode()).digest()


def _each_class(
    windows: Table, ensemble: Ensemble, floors: Floats, layer: Layer
) -> Iterator[tuple[int, Candidates]]:
    windows = windows.compress(windows["score"] > floors[ensemble.labels][windows["probe"]])
    scenes, pictures = scenes_of(windows, ensemble, floors)
    for label, rows in groups(ensemble.labels[windows["probe"]]):
        rows = rows[np.argsort(pictures[rows], kind="stable")]
        found = Responses.of(windows.take(rows), ensemble, layer)
        yield label, candidates(found, ensemble, floors, label, scenes[pictures[rows]])


def _separate(pooled: Candidates, weights: Floats) -> tuple[Ints, Doubles]:
    """Return the rows that suppression keeps, best first, and their chances."""
    odds = pooled.context[:, : len(weights) - 1] @ weights[1:].astype(np.float64) + weights[0]
    kept = suppress(pooled.boxes, odds, SEPARATE, groups=picture_keys(pooled.leaders.windows))
    return kept, np.exp(-np.logaddexp(0, -odds[kept]))


def learn(
    windows: Table, ensemble: Ensemble, truth: Truth, labels: Sequence[str], progress: Progress
) -> Rescoring:
    """Fit each class that has examples enough. The rest go by their normalised scores alone."""
    likely = truth.scope.layer.traits.likely_score
    floors = np.zeros(len(labels), np.float32)
    for label, rows in groups(ensemble.labels[windows["probe"]]):
        floors[label] = min(np.quantile(windows["score"][rows], _DROPPED), _HIGHEST_FLOOR * likely)
    weights = [np.array([-likely, 1], np.float32) for _ in labels]
    thresholds = np.full(len(labels), 0.5, np.float32)
    for label, pooled in _each_class(windows, ensemble, floors, truth.scope.layer):
        claims, counted = _claims(pooled, truth, labels[label])
        right = claims >= 0
        wanted = sum(each.label == labels[label] and not each.difficult for each in truth.objects)
        if min(len(np.unique(claims[right & counted])), int(np.sum(~right))) >= _FEWEST:
            weights[label] = _regress(pooled.context[counted], right[counted])
            kept, chances = _separate(pooled, weights[label])
            judged = counted[kept]
            thresholds[label] = best_threshold(chances[judged], claims[kept][judged], wanted)
        else:  # an even chance is what allows one false alarm to every four objects
            kept, _ = _separate(pooled, weights[label])
            alarms = pooled.context[kept[~right[kept]], 0]
            weights[label][0] = -alarms[wanted // 4 :].max(initial=likely)
        progress("Learning context", label + 1, len(labels))
    return Rescoring(floors, weights, thresholds)


def _claims(pooled: Candidates, truth: Truth, label: str) -> tuple[Ints, Flags]:
    """Return the object that each candidate is on, or -1, and whether that is not difficult."""
    claims, keys = np.full(len(pooled.boxes), -1), picture_keys(pooled.leaders.windows)
    objects = np.flatnonzero([each.label == label for each in truth.objects])
    for key, at in groups(truth.keys[objects]):
        rows = slice(*np.searchsorted(keys, [key, key + 1]))
        shared = overlaps(pooled.boxes[rows], truth.boxes[objects[at]])
        claims[rows] = np.where(
            shared.max(axis=1) >= OVERLAP, objects[at][shared.argmax(axis=1)], -1
        )
    difficult = np.array([each.difficult for each in truth.objects])
    return claims, (claims < 0) | ~difficult[claims]


def _regress(context: Floats, right: Flags) -> Floats:
    """Return a bias and weights. Weak wrong candidates are many, so a sample stands for them."""
    from sklearn.linear_model import LogisticRegression

    easy = ~right & (context[:, 0] < np.quantile(context[:, 0], 0.9))
    share = min(_EASY / max(int(easy.sum()), 1), 1)
    rows = ~easy | (np.random.default_rng(0).random(len(easy)) < share)
    model = LogisticRegression(solver="newton-cholesky")
    costs = _FREEDOM * np.where(easy, 1 / share, 1)  # in place of `C`, which 1.10 deprecates
    model.fit(context[rows].astype(np.float64), right[rows], costs[rows])
    return np.concatenate([model.intercept_, model.coef_[0]], dtype=np.float32)


def best_threshold(chances: Doubles, claims: Ints, wanted: int) -> float:
    """Return the cut with the best F1, given falling chances and the objects claimed, or -1."""
    first = np.zeros(len(claims), bool)
    first[np.unique(claims, return_index=True)[1]] = True
    right = np.cumsum(first & (claims >= 0))
    last = np.argmax(right / (np.arange(1, len(right) + 1) + wanted))
    # Halfway to the next leaves a margin where right and wrong are far apart.
    return float(np.append(chances, 0)[last : last + 2].mean())
