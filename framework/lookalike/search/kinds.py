"""Join what the features and matchers that find things of the same kind say of one query."""

from collections.abc import Mapping

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Table
from lookalike.core.candidates import CANDIDATE, groups, joined
from lookalike.search.candidates import best_first
from lookalike.search.confidence import Scale, chance, leaders_of
from lookalike.search.dense import DenseRoute, Fitted
from lookalike.store.windows import warped_windows

_GRID = (4, 4)
_LIKENESS = 4.0  # log-odds for a cosine of 1
_USUAL_LIKENESS = 0.8  # of a right match, as a share of the leaders'
_TEACHING = 0.5  # a sure hit's weight in query expansion, where an example's is 1
_UNSECONDED = 4.0  # log-odds that a scan's matches lose, if a matcher is sure of its own
_FURTHER = 0.7  # lost by its further matches in a picture, which are right at about half the odds
_EVEN, _UNIT = 0.8, 0.25  # a scan's scale, in its likely scores
_COMMON = 0.06, 0.09  # the commonness up to which a kind is rare, and from which it is everywhere
_STANDS_OUT = 0.9, 1.2  # likewise for the leaders' score, in likely scores
_COMMON_SCALE = Scale(-1 / 6, 0.5)  # for a kind that is everywhere, in likely scores


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))


class Likeness:
    """A second opinion on any box: the cosine between its mean cell and the query's.

    Cells are not centred, as the collection's mean may be the very thing that is wanted.
    """

    def __init__(self, route: DenseRoute, fitted: Fitted | None) -> None:
        self._scope, cell = route.scanner.scope, route.scanner.statistics.gaussian((1, 1))
        mean, variances = cell.mean[0, 0], np.diag(cell.matrix())
        # Halfway to white: the commonest directions count less, and noise is not blown up.
        self._gains = (variances + 1e-3 * variances.mean() + 1e-12) ** -0.25
        windows = (
            fitted.context.view.positives() if fitted else np.empty((0, 1, 1, len(mean)), "f4")
        )
        examples = windows.mean(axis=(1, 2))
        self._wanted, self._usual = _unit(examples * self._gains).sum(axis=0), 0.0
        length = np.sqrt(mean @ mean + variances.sum()) + 1e-12
        self.commonness = float(_unit(_unit(examples).sum(axis=0)) @ mean / length)
        """The cosine that a random cell of the collection has with the query."""

    def expand(self, hits: Table, weights: Doubles) -> None:
        """Add hits to the query."""
        self._wanted = self._wanted + weights @ self._inside(hits)

    def lead(self, proposals: Table) -> Table:
        """Return the leaders among matchers' proposals, and count from their likeness hereafter."""
        proposals = proposals.copy()
        self._usual = 0.0
        proposals["score"] += self.log_odds(proposals)
        leaders = leaders_of(best_first(proposals))
        self._usual = _USUAL_LIKENESS * float(np.median(self.log_odds(leaders)))
        leaders["score"] -= self._usual
        return leaders

    def log_odds(self, candidates: Table) -> Doubles:
        """Return what each candidate gains or loses."""
        return np.asarray(_LIKENESS * self._inside(candidates) @ _unit(self._wanted) - self._usual)

    def _inside(self, candidates: Table) -> Floats:
        """Return the direction of each candidate's box."""
        layer, cells = self._scope.layer, np.empty((len(candidates), len(self._gains)), np.float32)
        boxes = candidates["box"] / np.tile(layer.sizes(candidates), 2)
        for number, at in groups(candidates["segment"]):
            pictures = candidates["picture"][at]
            windows = warped_windows(layer.segments[number], pictures, boxes[at], _GRID)
            windows["segment"] = number
            cells[at] = self._scope.cut(windows, _GRID).mean(axis=(1, 2))
        return _unit(cells * self._gains)


class Kinds:
    """Learns from the best of the whole collection, and holds all candidates to that standard."""

    def __init__(self, likeness: Likeness | None) -> None:
        self._likeness, self._scales = likeness, dict[int, Scale]()
        self._handicap = 0.0

    def learn_scan(self, source: int, route: DenseRoute, fitted: Fitted, rivals: Table) -> None:
        """Set the scale of a feature's scores, given its candidates, best first."""
        likely = route.feature.traits.likely_score
        scale = Scale(Scale.of(_EVEN * likely, rivals).even, _UNIT * likely)
        # Scores count from the collection's mean, so what fills the collection cannot stand out.
        # If nothing does, and the mean itself resembles the query, then that is the cause.
        if len(rivals):
            standing = float(np.median(leaders_of(rivals)["score"]))
            common = np.interp(Likeness(route, fitted).commonness, _COMMON, (0, 1))
            common *= np.interp(standing / likely, _STANDS_OUT, (1, 0))
            scale = Scale(
                *((1 - common) * np.array(scale) + common * likely * np.array(_COMMON_SCALE))
            )
        self._scales[source] = scale

    def learn_proposals(self, proposals: Table) -> Table:
        """Set the standard for matchers' proposals, and return their leaders."""
        likeness = self._likeness
        leaders = likeness.lead(proposals) if likeness else leaders_of(best_first(proposals))
        self._handicap = _UNSECONDED * float(np.median(chance(leaders["score"])))
        return leaders

    def expand(self, leaders: Table) -> Doubles:
        """Learn from each leader as far as it is likely, and return those weights.

        So a query that has no match does not drift to whatever came first.
        """
        weights = _TEACHING * chance(leaders["score"])
        if self._likeness:
            self._likeness.expand(leaders, weights)
        return weights

    def least(self, source: int, confidence: float) -> float:
        """Return the score that a feature's further match needs, to have this confidence."""
        scale = self._scales[source]
        return float(scale.scores(np.array(confidence))) + (self._handicap + _FURTHER) * scale.unit

    def judge(self, scanned: Mapping[int, Table], proposals: Table, *, apart: bool) -> Table:
        """Return features' candidates, by source, and matchers', all with their confidences."""
        for source, found in scanned.items():
            log_odds = self._scales[source].log_odds(found["score"])
            found["confidence"] = chance(log_odds - self._handicap - apart * _FURTHER)
        log_odds = proposals["score"].astype(np.float64)
        if self._likeness:
            log_odds += self._likeness.log_odds(proposals)
        proposals["confidence"] = chance(log_odds)
        return joined([*scanned.values(), proposals], CANDIDATE)
