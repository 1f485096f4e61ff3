"""A searcher that looks up a template's strongest parts with faiss, and tries where they point.

lookalike search IMAGE --box X,Y,W,H --searcher faiss:parts=8
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lookalike import (
    Batch,
    Floats,
    Ints,
    Plugin,
    Searcher,
    Segment,
    Table,
    Template,
    hookimpl,
    make_windows,
    option,
    score_in_full,
)

SIDE = 2
"""Cells along a part's side. No template is smaller."""


def patches(grid: Floats) -> tuple[Floats, Ints]:
    """Return each square of cells in a (rows, columns, channels) grid as a row, and its y, x."""
    squares = sliding_window_view(grid, (SIDE, SIDE), axis=(0, 1))
    places = np.indices(squares.shape[:2]).reshape(2, -1).T
    return squares.reshape(len(places), -1), places


@dataclass(frozen=True)
class Faiss(Searcher):
    """Only the windows in which one of the template's strongest parts has a near neighbour."""

    name = "faiss"

    parts: int = option(12, "how many parts of a template are looked up", low=1, high=400)
    neighbours: int = option(8, "matches for each part in each level", low=1, high=1000)

    def shortlist(self, plan: Batch, segment: Segment, pictures: Ints) -> Table:
        levels = [pair for picture in pictures for pair in enumerate(segment.levels_of(picture))]
        found = [make_windows([], [], [], [], [])]
        for depth, level in levels:
            grid = segment.grid(level, plan.padding)
            for number, probe in enumerate(plan.probes):
                room = np.subtract(grid.shape[:2], probe.template.shape)
                if depth < probe.levels and room.min() >= 0:
                    y, x = self.corners(grid, probe.template, room).T - plan.padding
                    found.append(make_windows(number, level, y, x, np.zeros(len(y))))
        windows = np.concatenate(found)
        windows["score"] = score_in_full(segment, plan.probes, windows, plan.padding)
        return windows

    def corners(self, grid: Floats, template: Template, room: Ints) -> Ints:
        """Return the (n, 2) y, x, from 0 to `room`, of the windows that the parts point to."""
        import faiss

        faiss.omp_set_num_threads(1)  # lookalike already has a thread on each CPU
        (squares, places), (parts, offsets) = patches(grid), patches(template.weights)
        strongest = np.argsort(-np.linalg.norm(parts, axis=1), kind="stable")[: self.parts]
        parts, metric = parts[strongest], faiss.METRIC_INNER_PRODUCT
        if template.norm:  # w . x - norm |x|^2 is highest where x is nearest to w / (2 norm)
            parts, metric = parts / (2 * template.norm), faiss.METRIC_L2
        _, nearest = faiss.knn(parts, squares, min(self.neighbours, len(squares)), metric)
        corners = places[nearest] - offsets[strongest, np.newaxis]
        return np.unique(np.clip(corners.reshape(-1, 2), 0, room), axis=0)


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    return [Faiss]
