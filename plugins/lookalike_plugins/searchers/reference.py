"""The searcher that the others are tested against."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lookalike import Batch, Doubles, Floats, Ints, Searcher, Segment, Table, Template, make_windows


def score_map(grid: Floats, template: Template) -> Doubles:
    """Return the score of the window at each (y, x) of a (rows, columns, channels) grid."""
    windows = sliding_window_view(grid, template.shape, axis=(0, 1))
    products = np.einsum("yxcij,ijc->yx", windows, template.weights, optimize=True)
    energies = sliding_window_view(np.sum(grid**2, axis=2), template.shape).sum(axis=(2, 3))
    return template.score(products, energies, products.size)


@dataclass(frozen=True)
class Reference(Searcher):
    """Every window, in plain floating-point NumPy. Slow, and plainly right."""

    name = "reference"

    def shortlist(self, plan: Batch, segment: Segment, pictures: Ints) -> Table:
        found = [make_windows([], [], [], [], [])]
        for picture in pictures:
            for depth, level in enumerate(segment.levels_of(picture)):
                grid = segment.grid(level, plan.padding)
                for number, probe in enumerate(plan.probes):
                    rows, columns = probe.template.shape
                    if depth < probe.levels and rows <= grid.shape[0] and columns <= grid.shape[1]:
                        scores = score_map(grid, probe.template)
                        best = np.argsort(-scores, axis=None, kind="stable")[: plan.keep]
                        y, x = np.unravel_index(best, scores.shape)
                        found.append(
                            make_windows(
                                number, level, y - plan.padding, x - plan.padding, scores[y, x]
                            )
                        )
        return np.concatenate(found)
