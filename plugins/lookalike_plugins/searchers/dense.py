"""The fast searchers: every window, in all the channels or first in a few."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lookalike import (
    Batch,
    Ints,
    Quota,
    Searcher,
    Segment,
    Table,
    Template,
    make_windows,
    option,
)
from lookalike_plugins.searchers.folding import Filters, fold

_PER_PICTURE = 24


class Plan(NamedTuple):
    """A batch, and its templates in bytes."""

    batch: Batch
    filters: Filters


@dataclass(frozen=True)
class Exact(Searcher):
    """Every window in every channel, with 8-bit vector instructions."""

    name = "exact"

    def plan(self, batch: Batch) -> Plan:
        return Plan(batch, fold(batch, lambda template: self._groups(template, batch)))

    def _groups(self, template: Template, batch: Batch) -> int:
        """Return how many groups of four channels to scan for a template."""
        return len(batch.codec.groups)

    def shortlist(self, plan: Plan, segment: Segment, pictures: Ints) -> Table:
        from lookalike_plugins.searchers.scanning import scan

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
    """Every window in a few principal channels, and then the most promising in full."""

    name = "cascade"

    share: float = option(
        0.7, "how much of a score's variance the first stage's channels must explain", low=0, high=1
    )
    breadth: float = option(1.0, "the shortlist's length, against the usual", low=0.01, high=1000)

    def _groups(self, template: Template, batch: Batch) -> int:
        gaussian, weights = batch.statistics.gaussian(template.shape), template.weights
        if template.norm:  # a distance has no one direction, so go by the cells' own variance
            variances = (batch.codec.step * batch.codec.codes) ** 2
        else:
            variances = np.sum(weights * gaussian.dot(weights), axis=(0, 1))
        explained = np.cumsum(batch.codec.grouped(variances).sum(axis=1))
        return int(np.argmax(explained >= self.share * explained[-1])) + 1

    def quota(self, top: int, pictures: int) -> Quota:
        total = self.breadth * (40 * top + 100 * math.sqrt(pictures))
        return Quota(_PER_PICTURE, max(int(total), _PER_PICTURE * top))
