"""The fast searchers: every window, in all the channels or first in a few."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookalike import Batch, Ints, Quota, Searcher, Segment, Table, Template, make_windows, option
from lookalike_plugins.searchers.folding import Filters, Stages, fold

_FEW, _MANY = 6, 24  # windows a picture
_DEVIATIONS = (
    2.0  # the first stage drops about one in fifty of the windows that just deserve better
)


class Plan(NamedTuple):
    """A batch, and its templates in bytes."""

    batch: Batch
    filters: Filters


@dataclass(frozen=True)
class Exact(Searcher):
    """Every window in every channel, with 8-bit vector instructions."""

    name = "exact"

    def plan(self, batch: Batch) -> Plan:
        return Plan(batch, fold(batch, lambda template: self.stages(template, batch)))

    def stages(self, template: Template, batch: Batch) -> Stages:
        """Return which channels to scan for a template."""
        return Stages(len(batch.codec.groups), len(batch.codec.groups))

    def shortlist(self, plan: Plan, segment: Segment, pictures: Ints) -> Table:
        from lookalike_plugins.searchers.scan import scan

        batch, filters = plan
        words = segment.words(*segment.spans(pictures), planes=int(filters.groups[-1, 0]) + 1)
        firsts, counts = (segment.pictures[key][pictures] for key in ("level", "levels"))
        scores, places = scan(
            words, segment.levels, firsts, counts, filters, batch.padding, batch.floors, batch.keep
        )
        found = scores > -np.inf
        probe, level, y, x = places[found].T
        return make_windows(probe, level, y - batch.padding, x - batch.padding, scores[found])


@dataclass(frozen=True)
class Cascade(Exact):
    """Every window in a few principal channels, promising ones in more, and the best in full."""

    name = "cascade"

    share: float = option(
        0.8, "how much of a score's variance the scanned channels must explain", low=0.01, high=1
    )
    breadth: float = option(1.0, "the shortlist's length, against the usual", low=0.01, high=1000)

    def stages(self, template: Template, batch: Batch) -> Stages:
        gaussian, weights = batch.statistics.gaussian(template.shape), template.weights
        if template.norm:  # a distance has no one direction, so go by the cells' own variance
            variances = (batch.codec.step * batch.codec.codes) ** 2
        else:
            variances = np.sum(weights * gaussian.dot(weights), axis=(0, 1))
        explained = np.cumsum(batch.codec.grouped(variances).sum(axis=1), dtype=np.float64)
        shares = explained / explained[-1] if explained[-1] > 0 else np.ones(len(explained))
        last = int(np.argmax(shares >= self.share))
        if template.norm:
            return Stages(last + 1, last + 1)
        # The first stage takes half of the groups, unless so many windows would pass it that it
        # would save nothing.
        first = last // 2 if batch.keep < _MANY and shares[last // 2] > 0.1 else last
        # Among windows of one full response, this is how far the two stages' estimates differ.
        spread = math.sqrt(max(explained[-1] * (1 / shares[first] - 1 / shares[last]), 0))
        return Stages(first + 1, last + 1, shares[first], shares[last], _DEVIATIONS * spread)

    def quota(self, top: int, pictures: int) -> Quota:
        total = self.breadth * (10 * top + 20 * math.sqrt(pictures))
        return Quota(min(max(int(total / pictures), _FEW), _MANY), max(int(total), _FEW * top))

    def pictures(self, top: int, pictures: int) -> int:
        count = max(int(self.breadth * (4 * top + 8 * math.sqrt(pictures))), top)
        return count if 3 * count < pictures else pictures
