"""From scores to the chance that a match is right. docs/reference/ranking.md gives the reasons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.arrays import Doubles, Table
from lookalike.search.shortlists import best_of_each_picture

LIKELY = 0.5
"""The least confidence of a match that `per_image='all'` returns."""
LEADERS = 5
"""How many of the best pictures show what a good match is."""
_VERIFIED = 0.99
_OF_THE_LEADERS = 0.6
_UNITS = 6  # in a feature's likely score; the odds grow e-fold in each
_MOST_LOG_ODDS = 15
_COPIES_FOR_A_KIND = 3


def chance(log_odds: ArrayLike) -> Doubles:
    """Return probabilities, which stay apart however sure or hopeless."""
    odds = np.exp(np.clip(np.asarray(log_odds, np.float64), -700, _MOST_LOG_ODDS))
    return np.asarray(odds / (1 + odds))


class Scale(NamedTuple):
    """A line from scores to log-odds."""

    even: float
    """The score at which a match is as likely right as wrong."""
    unit: float

    @classmethod
    def of(cls, likely: float, rivals: Table | None = None) -> "Scale":
        """Return the scale on which a match must beat chance, and come near the best of its rivals.

        rivals : best first. The median of the leaders counts, so that a stray copy does not.
        """
        scores = [] if rivals is None else leaders_of(rivals)["score"].tolist()
        typical = scores[LEADERS // 2] if len(scores) > LEADERS // 2 else 0
        return cls(max(likely, _OF_THE_LEADERS * typical), likely / _UNITS)

    def log_odds(self, scores: ArrayLike) -> Doubles:
        """Return the log-odds of scores."""
        return (np.asarray(scores, np.float64) - self.even) / self.unit

    def scores(self, confidences: Doubles) -> Doubles:
        """Return the scores that have these confidences."""
        return np.asarray(self.even + self.unit * np.log(confidences / (1 - confidences)))


def is_weak(score: float, confidence: float | None, min_score: float | None) -> bool:
    """Return whether a match falls short of the user's cut or, without one, is not likely."""
    if min_score is not None:
        return score < min_score
    return confidence is not None and confidence < LIKELY


def leaders_of(ranked: Table) -> Table:
    """Return the best candidate of each of the few best pictures."""
    return best_of_each_picture(ranked, 1)[:LEADERS]


def given_copies(matches: Table, copies: int, of_a_kind: ArrayLike) -> Doubles:
    """Return matches' confidences, once so many verified copies have been found.

    With each copy it is likelier that the very thing is wanted. What fits the query's shape and yet
    failed verification is then out at once. Things of its kind go later, as one dog may well be
    in two photographs among many of other dogs.
    """
    doubt = 1 + copies / np.where(of_a_kind, _COPIES_FOR_A_KIND, 1)
    return np.where(matches["verified"], _VERIFIED, matches["confidence"] / doubt)
