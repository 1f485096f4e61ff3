"""Which links to grow next, and which are spent or explained by the motifs found so far."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lookalike.compute.suppression import leaders, ranks_within
from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import groups
from lookalike.discovery.motifs import within

_ONE_PLACE = 0.2  # the overlap above which two links' ends are at one place
_PARTNERS, _RIVAL = 5, 0.3
"""A seed has so many further pictures, whose links have at least so much of its best's support."""
_WAVE = 0.5
"""A wave's seeds have so much of the best support, so that wholes are found before their parts."""
_SINGLE_WAVES = 8
"""Linked places are mostly one thing, and get one seed in each of the first waves. Then twice as
many every second time, as they are evidently many things."""
_SAME_SPOT = 0.1  # of a motif's sides


class Seed(NamedTuple):
    """A box in the first of some pictures, and the maps from there to each."""

    pictures: list[int]
    maps: Doubles
    box: Box
    reach: int
    """How many pictures its links lead to, at any remove."""
    support: float


class Seeds:
    """Link l has the ends 2 l and 2 l + 1."""

    def __init__(self, links: Table, sizes: Doubles) -> None:
        self._links = links = links[np.argsort(-links["support"], kind="stable")]
        self._pictures, self._boxes = links["pictures"].ravel(), links["boxes"].reshape(-1, 4)
        self._open, self._waves, self._sizes = np.ones(len(links), np.bool_), 0, sizes
        self._ends = dict(groups(self._pictures))
        self._places = np.arange(len(self._pictures))
        """By end, the best-supported end that it overlaps, and that itself leads."""
        for ends in self._ends.values():
            self._places[ends] = ends[leaders(self._boxes[ends], -ends, _ONE_PLACE)]

    def wave(self) -> list[Seed]:
        """Return seeds that are probably of different things, and spend their links."""
        links, count = np.flatnonzero(self._open), len(self._places)
        places = self._places.reshape(-1, 2)[links]
        graph = sparse.coo_array((np.ones(len(links)), places.T), (count, count))
        clusters = sparse.csgraph.connected_components(graph, directed=False)[1]
        reaches = np.bincount(clusters[np.unique(places)])
        self._waves += 1
        chosen = ranks_within(clusters[places[:, 0]]) < 2 ** max(
            (self._waves - _SINGLE_WAVES) / 2, 0
        )
        chosen &= self._links["support"][links] >= _WAVE * self._links["support"][links[:1]]
        seeds, taken = [], set[int]()
        for link, ends in zip(links[chosen].tolist(), places[chosen].tolist(), strict=True):
            if taken.isdisjoint(ends):
                taken.update(ends)
                seeds.append(self._seed(link, int(reaches[clusters[ends[0]]])))
        return seeds

    def _seed(self, link: int, reach: int) -> Seed:
        """Start from whichever end of a link has more partners."""
        ends = max(self._partners(2 * link), self._partners(2 * link + 1), key=len)
        self._open[ends // 2] = False
        maps = self._links["map"][ends // 2]
        maps[ends % 2 == 1] = np.linalg.inv(maps[ends % 2 == 1])
        pictures = [int(self._pictures[ends[0]]), *self._pictures[ends ^ 1].tolist()]
        box = Box(*self._boxes[ends[0]].tolist())
        return Seed(
            pictures,
            np.concatenate([[np.eye(3)], maps]),
            box,
            reach,
            float(self._links["support"][link]),
        )

    def _partners(self, end: int) -> Ints:
        """Return an end, and the best others at its place that lead to other pictures."""
        ends, support = self._ends[int(self._pictures[end])], self._links["support"]
        ends = ends[
            (self._places[ends] == self._places[end]) & (ends > end) & self._open[ends // 2]
        ]
        ends = np.append(end, ends[support[ends // 2] >= _RIVAL * support[end // 2]])
        return np.asarray(ends[ranks_within(self._pictures[ends ^ 1]) == 0][:_PARTNERS])

    def explain(self, copies: Table) -> None:
        """Close the links that a motif's copies account for: at either end, or in one spot."""
        spots = dict[int, Doubles]()
        for copy in copies:
            ends = self._ends.get(int(copy["picture"]), np.zeros(0, np.int64))
            at, inside, is_part = within(copy, self._boxes[ends], self._sizes[copy["picture"]])
            self._open[ends[is_part] // 2] = False
            spots.update(zip(ends[inside].tolist(), at[inside], strict=True))
        for end, spot in spots.items():
            if end ^ 1 in spots and np.abs(spots[end ^ 1] - spot).max() < _SAME_SPOT:
                self._open[end // 2] = False
