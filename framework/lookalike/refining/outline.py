"""Fit boxes to objects, for features in which one cell tells what it is a part of.

Two boxes are found in each picture. One is the rectangle that best covers the cells which
resemble the query. The other is the box whose layout is most like the query's, so it holds one
object and not a crowd. The hit's box lies between them, and they must agree for a high score.

A small copy defeats both, since its few cells take on much of the picture round them. That shifts
them all alike, so it is judged by their arrangement alone, near where the scan found it.
"""

import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lookalike.compute.threads import parallel
from lookalike.core.arrays import Doubles, Floats, Table
from lookalike.core.boxes import overlaps
from lookalike.core.candidates import make_windows
from lookalike.interfaces.view import Framed
from lookalike.refining import fitting
from lookalike.refining.refiner import Candidates, Refiner
from lookalike.store.cells import cut

_REGION = 32  # cells along the side of the most that is looked at in one picture
_TEACHERS, _LOOKED_AT = 15, 60
_COVER = 0.32  # a cell counts for a rectangle above this share of the picture's range
_SURROUNDINGS = 0.55  # how much it counts against a cell to resemble the ring round the query
_COVER_SAY = 0.4  # in the final box
_NEGATIVES = 1.0
_MEAN_SHARE = 0.3
_SUPPLE, _RIGID = 0.02, 0.5  # against a change of shape, in a thing of the kind and in a copy
_DISAGREEMENT, _STRETCH, _BLENDING = 0.3, 0.08, 0.15
_ARRANGED = 0.3  # what it adds to be arranged like the query
_ANYWHERE = 0.15  # and to hold cells like it, in the box or not
_SCAN = 0.025  # what a unit of the scan's own score is worth
_SMALL = 0.4  # a view of this size has as few cells as an object that underfills the template
_CHANCE, _COPY = 0.28, 3  # how alike unrelated arrangements often are, and the worth of more


class _Region(NamedTuple):
    """The cells round a window, facing like the query."""

    cells: Floats
    window: Doubles
    """Its box in these cells, as corners."""
    score: float
    """The scan's, for that window."""
    origin: Doubles
    cell: Doubles
    """The picture's x, y is origin + cell * (x, y). Across, `cell` is negative if mirrored."""

    def in_pixels(self, corners: Doubles) -> Doubles:
        """Return the picture's x, y, width and height for corners in these cells."""
        return _sized((corners.reshape(2, 2) * self.cell + self.origin).ravel())


class _Fit(NamedTuple):
    box: Doubles
    """In the picture's pixels."""
    score: float
    layout: Floats


def _unit(values: Floats) -> Floats:
    return np.asarray(values / (np.linalg.norm(values) + np.float32(1e-12)))


def _inside(layout: Floats) -> Floats:
    return _unit(layout[1:-1, 1:-1].mean(axis=(0, 1)))


def _ring(layout: Floats) -> Floats:
    return _unit(layout.sum(axis=(0, 1)) - layout[1:-1, 1:-1].sum(axis=(0, 1)))


def _cover(responses: Floats, share: float) -> Doubles:
    low = np.partition(responses, responses.size // 10, axis=None)[responses.size // 10]
    return fitting.best_rectangle(responses - (low + np.float32(share) * (responses.max() - low)))


def _sized(corners: Doubles) -> Doubles:
    return np.concatenate([np.minimum(corners[:2], corners[2:]), np.abs(corners[2:] - corners[:2])])


class Outline(Refiner):
    """Scores are a cosine with the query, in standard deviations of a random cell's."""

    windows_a_picture = 1
    _kind: Floats

    @staticmethod
    def pictures(top: int) -> int:
        return 2 * top + 40

    def learn(self, first: Candidates) -> None:
        # Halfway to white: the commonest directions count less, and noise is not blown up.
        self._scale = (self.variances + 1e-3 * self.variances.mean()) ** np.float32(-0.25)
        positives, negatives = self.view.finest()
        own = np.sum(list(map(self._layout, positives)), axis=0)
        self._aspect = statistics.geometric_mean(each.width / each.height for each in positives)
        self._negatives = [_inside(self._layout(each)) for each in negatives]
        # A template made from one example says little about a kind, and one from many, much.
        self._taught = 1 - 1 / (len(positives) + len(negatives))
        self._aim(own)
        # A network describes a small thing differently, so the query is also described small.
        # Only the first example is: an average of several would be arranged like too many things.
        small = self._layout(replace(self.view, size=_SMALL).finest()[0][0])
        whitening = np.pad(self._scale, (0, own.shape[2] - len(self._scale)))
        self._arrangement, self._small_arrangement = (
            fitting.pattern_of(each, whitening, ring=False, mean_share=0) for each in (own, small)
        )

        # The first hits teach what such things look like, each as far as it is to be believed.
        self._regions = {
            row[0].tobytes(): self._region(*row, apart=False)
            for row in zip(*first.head(_LOOKED_AT), strict=True)
        }
        regions = list(self._regions.values())
        seen = np.array([self._seen(region.cells) for region in regions])
        teachers = np.argsort(-seen @ self._kind, kind="stable")[:_TEACHERS]
        beliefs = np.maximum(seen[teachers] @ self._kind, 0) ** 3
        layouts = [
            _unit(self._as_kind(regions[at], fitting.integrate(regions[at].cells)).layout)
            for at in teachers
        ]
        kind = len(positives) * self._kind + beliefs @ seen[teachers]
        self._aim(own + np.tensordot(beliefs, layouts, 1))
        self._kind = _unit(kind)

    def _layout(self, example: Framed) -> Floats:
        sides = np.array(example.cells.shape[1::-1])
        margins = np.maximum(sides - np.array([example.width, example.height]), 0) / 2
        sums = fitting.integrate(self._scaled(example.cells))
        return _unit(fitting.describe(sums, np.concatenate([margins, sides - margins])))

    def _seen(self, cells: Floats) -> Floats:
        """Return the direction of the cells that are most like the query, wherever they lie."""
        flat = cells.reshape(-1, cells.shape[2])
        alike = flat @ self._kind
        return _unit(np.maximum(alike - alike.max() / 2, 0) @ flat)

    def _unwanted(self, content: Floats) -> float:
        """Return how much more it resembles a negative example than the query."""
        return max([0, *(float(content @ (wrong - self._kind)) for wrong in self._negatives)])

    def _aim(self, layout: Floats) -> None:
        self._kind, even = _inside(layout), np.ones(layout.shape[2], np.float32)
        self._pattern = fitting.pattern_of(layout, even, ring=True, mean_share=_MEAN_SHARE)
        self._finder = self._kind - np.float32(_SURROUNDINGS) * _ring(layout)

    def _scaled(self, grid: Floats) -> Floats:
        channels = len(self._scale)
        cells = np.zeros(
            (*grid.shape[:2], -(-channels // fitting.LANES) * fitting.LANES), np.float32
        )
        np.multiply(grid - self.mean, self._scale, out=cells[..., :channels])
        return cells

    def _region(self, window: Table, box: Doubles, flip: bool, apart: bool) -> _Region:
        segment = self.scope.snapshot.segments[int(window["segment"])]
        size = np.array(segment.pictures[window["picture"]][["width", "height"]].tolist())
        for level in segment.levels_of(int(window["picture"])):  # the finest that holds the box
            whole = segment.levels[level, 2:0:-1]
            cell = size / whole
            if (box[2:] / cell).max() <= 0.75 * _REGION:
                break
        corners = np.concatenate([box[:2], box[:2] + box[2:]]) / np.tile(cell, 2)
        sides = np.ceil(1.5 * box[2:] / cell) if apart else _REGION
        sides = np.minimum(sides, whole).astype(int)
        start = np.clip(np.round((corners[:2] + corners[2:] - sides) / 2), 0, whole - sides)
        cells = cut(segment, make_windows(0, level, start[1], start[0], [0]), (sides[1], sides[0]))[
            0
        ]
        corners = np.clip(corners - np.tile(start, 2), 0, np.tile(sides, 2))
        score = float(window["score"])
        if not flip:
            return _Region(self._scaled(cells), corners, score, start * cell, cell)
        corners[[0, 2]] = sides[0] - corners[[2, 0]]
        origin = (start + sides * np.array([1, 0])) * cell
        return _Region(self._scaled(self.flipped(cells)), corners, score, origin, cell * [-1, 1])

    def _as_kind(self, region: _Region, sums: Floats) -> _Fit:
        responses = region.cells @ self._finder
        covered = _cover(responses, _COVER)
        halves = np.array([covered, covered])
        halves[0, 2] = halves[1, 0] = (covered[0] + covered[2]) / 2
        starts = np.array([covered, _cover(responses, 1.5 * _COVER), *halves, region.window])
        starts = starts[(starts[:, 2:] > starts[:, :2]).all(axis=1)]
        laid_out, _ = fitting.climb(sums, starts, self._pattern, self._aspect, _SUPPLE)
        layout = fitting.describe(sums, laid_out)

        inside, seen = _inside(layout), self._seen(region.cells)
        content = (seen + inside) / 2
        agreement = overlaps(_sized(covered), _sized(laid_out))[0, 0]
        corners = laid_out + _COVER_SAY * (covered - laid_out)
        width, height = corners[2:] - corners[:2]
        arranged = fitting.likeness(layout, self._arrangement) - _CHANCE
        score = (
            float(content @ self._kind)
            + self._taught * _SCAN * region.score
            + (1 - self._taught) * (_ANYWHERE * float(seen @ self._kind) + _ARRANGED * arranged)
            - _NEGATIVES * self._unwanted(content)
            - _DISAGREEMENT * (1 - agreement)
            - _STRETCH * abs(np.log(width / height / self._aspect))
            - _BLENDING * float(inside @ _ring(layout))
        )
        return _Fit(region.in_pixels(corners), score, layout)

    def _as_small_copy(self, region: _Region, sums: Floats) -> _Fit:
        centre = np.tile((region.window[:2] + region.window[2:]) / 2, 2)
        starts = np.array([region.window, centre + 0.75 * (region.window - centre)])
        corners, merit = fitting.climb(sums, starts, self._small_arrangement, self._aspect, _RIGID)
        layout = fitting.describe(sums, corners)
        score = _COPY * (merit - _CHANCE) + _SCAN * region.score
        score -= _NEGATIVES * self._unwanted(_inside(layout))
        return _Fit(region.in_pixels(corners), score, layout)

    def refine(self, candidates: Candidates, apart: bool) -> tuple[Doubles, Doubles]:
        def one(row: tuple[Table, Doubles, bool]) -> _Fit:
            window = row[0]
            known = None if apart else self._regions.get(window.tobytes())
            region = known or self._region(*row, apart)
            sums = fitting.integrate(region.cells)
            fits = [self._as_kind(region, sums)]
            segment = self.scope.snapshot.segments[int(window["segment"])]
            if window["level"] == segment.levels_of(int(window["picture"]))[0]:  # the finest
                fits.append(self._as_small_copy(region, sums))
            return max(fits, key=lambda fit: fit.score)

        boxes, scores, _ = zip(
            *parallel(one, zip(*candidates, strict=True), self.threads), strict=True
        )
        variances = self.variances * self._scale**2
        deviation = np.sqrt(
            self._kind[: len(variances)] ** 2 @ variances / max(variances.sum(), 1e-30)
        )
        return np.array(boxes), np.array(scores) / max(deviation, 1e-3)
