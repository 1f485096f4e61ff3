"""The work of the refiner `outline`, on one view of a query."""

import statistics
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lookalike import COLUMNS, ROWS, Context, Doubles, Floats, Framed, Table, View, overlaps
from lookalike_plugins.refiners.outline import layouts
from lookalike_plugins.refiners.outline.options import OutlineOptions
from lookalike_plugins.refiners.second_look import Study

_REGION = 32  # cells along the side of the most that is looked at in one picture
_LOOKED_AT = 4  # candidates for each teacher that is chosen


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


def _key(candidate: Table) -> tuple[float, ...]:
    return int(candidate["segment"]), int(candidate["level"]), *candidate["box"].tolist()


def _unit(values: Floats) -> Floats:
    return np.asarray(values / (np.linalg.norm(values) + np.float32(1e-12)))


def _inside(layout: Floats) -> Floats:
    return _unit(layout[1:-1, 1:-1].mean(axis=(0, 1)))


def _ring(layout: Floats) -> Floats:
    return _unit(layout.sum(axis=(0, 1)) - layout[1:-1, 1:-1].sum(axis=(0, 1)))


def _cover(responses: Floats, share: float) -> Doubles:
    low = np.partition(responses, responses.size // 10, axis=None)[responses.size // 10]
    return layouts.best_rectangle(responses - (low + np.float32(share) * (responses.max() - low)))


def _sized(corners: Doubles) -> Doubles:
    return np.concatenate([np.minimum(corners[:2], corners[2:]), np.abs(corners[2:] - corners[:2])])


class OutlineStudy(Study):
    """Scores are a cosine with the query, in standard deviations of a random cell's."""

    _kind: Floats

    def __init__(self, options: OutlineOptions, context: Context, view: View) -> None:
        super().__init__(context, view)
        self._options = options

    def learn(self, first: Table) -> None:
        options = self._options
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
        small = self._layout(replace(self.view, size=options.small).finest()[0][0])
        whitening = np.pad(self._scale, (0, own.shape[2] - len(self._scale)))
        self._arrangement, self._small_arrangement = (
            layouts.pattern_of(each, whitening, ring=False, mean_share=0) for each in (own, small)
        )

        # Query expansion: add the best hits, each weighted by its cosine cubed.
        self._regions = {
            _key(row): self._region(row, apart=False)
            for row in first[: _LOOKED_AT * options.teachers]
        }
        regions = list(self._regions.values())
        seen = np.array([self._seen(region.cells) for region in regions])
        teachers = np.argsort(-seen @ self._kind, kind="stable")[: options.teachers]
        beliefs = np.maximum(seen[teachers] @ self._kind, 0) ** 3
        found = [
            _unit(self._as_kind(regions[at], layouts.integrate(regions[at].cells)).layout)
            for at in teachers
        ]
        kind = len(positives) * self._kind + beliefs @ seen[teachers]
        self._aim(own + np.tensordot(beliefs, found, 1))
        self._kind = _unit(kind)

    def _layout(self, example: Framed) -> Floats:
        sides = np.array(example.cells.shape[1::-1])
        margins = np.maximum(sides - np.array([example.width, example.height]), 0) / 2
        sums = layouts.integrate(self._scaled(example.cells))
        return _unit(layouts.describe(sums, np.concatenate([margins, sides - margins])))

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
        self._pattern = layouts.pattern_of(
            layout, even, ring=True, mean_share=self._options.mean_share
        )
        self._finder = self._kind - np.float32(self._options.surroundings) * _ring(layout)

    def _scaled(self, grid: Floats) -> Floats:
        channels = len(self._scale)
        cells = np.zeros(
            (*grid.shape[:2], -(-channels // layouts.LANES) * layouts.LANES), np.float32
        )
        np.multiply(grid - self.mean, self._scale, out=cells[..., :channels])
        return cells

    def _region(self, window: Table, apart: bool) -> _Region:
        segment, box = self.context.segments[int(window["segment"])], window["box"]
        size = np.array(segment.size_of(int(window["picture"])))
        for level in segment.levels_of(int(window["picture"])):  # the finest that holds the box
            whole = segment.levels[level, [COLUMNS, ROWS]]
            cell = size / whole
            if (box[2:] / cell).max() <= 0.75 * _REGION:
                break
        corners = np.concatenate([box[:2], box[:2] + box[2:]]) / np.tile(cell, 2)
        sides = np.ceil(1.5 * box[2:] / cell) if apart else _REGION
        sides = np.minimum(sides, whole).astype(int)
        start = np.clip(np.round((corners[:2] + corners[2:] - sides) / 2), 0, whole - sides)
        cells = segment.block(level, start[1], start[0], (sides[1], sides[0]))
        corners = np.clip(corners - np.tile(start, 2), 0, np.tile(sides, 2))
        score = float(window["score"])
        if not self.flips(window):
            return _Region(self._scaled(cells), corners, score, start * cell, cell)
        corners[[0, 2]] = sides[0] - corners[[2, 0]]
        origin = (start + sides * np.array([1, 0])) * cell
        return _Region(self._scaled(self.flipped(cells)), corners, score, origin, cell * [-1, 1])

    def _as_kind(self, region: _Region, sums: Floats) -> _Fit:
        responses, options = region.cells @ self._finder, self._options
        covered = _cover(responses, options.cover)
        halves = np.array([covered, covered])
        halves[0, 2] = halves[1, 0] = (covered[0] + covered[2]) / 2
        starts = np.array([covered, _cover(responses, 1.5 * options.cover), *halves, region.window])
        starts = starts[(starts[:, 2:] > starts[:, :2]).all(axis=1)]
        laid_out, _ = layouts.climb(sums, starts, self._pattern, self._aspect, options.supple)
        layout = layouts.describe(sums, laid_out)

        inside, seen = _inside(layout), self._seen(region.cells)
        content = (seen + inside) / 2
        agreement = overlaps(_sized(covered), _sized(laid_out))[0, 0]
        corners = laid_out + options.cover_say * (covered - laid_out)
        width, height = corners[2:] - corners[:2]
        arranged = layouts.likeness(layout, self._arrangement) - options.chance
        score = (
            float(content @ self._kind)
            + self._taught * options.scan * region.score
            + (1 - self._taught)
            * (options.anywhere * float(seen @ self._kind) + options.arranged * arranged)
            - self._unwanted(content)
            - options.disagreement * (1 - agreement)
            - options.stretch * abs(np.log(width / height / self._aspect))
            - options.blending * float(inside @ _ring(layout))
        )
        return _Fit(region.in_pixels(corners), score, layout)

    def _as_small_copy(self, region: _Region, sums: Floats) -> _Fit:
        options = self._options
        centre = np.tile((region.window[:2] + region.window[2:]) / 2, 2)
        starts = np.array([region.window, centre + 0.75 * (region.window - centre)])
        corners, merit = layouts.climb(
            sums, starts, self._small_arrangement, self._aspect, options.rigid
        )
        layout = layouts.describe(sums, corners)
        score = options.copy * (merit - options.chance) + options.scan * region.score
        score -= self._unwanted(_inside(layout))
        return _Fit(region.in_pixels(corners), score, layout)

    def judge(self, candidates: Table, apart: bool) -> tuple[Doubles, Doubles]:
        def one(window: Table) -> _Fit:
            known = None if apart else self._regions.get(_key(window))
            region = known or self._region(window, apart)
            sums = layouts.integrate(region.cells)
            fits = [self._as_kind(region, sums)]
            segment = self.context.segments[int(window["segment"])]
            if window["level"] == segment.levels_of(int(window["picture"]))[0]:  # the finest
                fits.append(self._as_small_copy(region, sums))
            return max(fits, key=lambda fit: fit.score)

        boxes, scores, _ = zip(*self.context.map(one, candidates), strict=True)
        variances = self.variances * self._scale**2
        deviation = np.sqrt(
            self._kind[: len(variances)] ** 2 @ variances / max(variances.sum(), 1e-30)
        )
        return np.array(boxes), np.array(scores) / max(deviation, 1e-3)
