"""The work of the refiner `outline`, on one view of a query."""

import statistics
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from lookalike import (
    COLUMNS,
    ROWS,
    Box,
    Context,
    Doubles,
    Floats,
    Framed,
    Shape,
    Table,
    View,
)
from lookalike_plugins.refiners.outline import evidence, head, layouts
from lookalike_plugins.refiners.outline.options import OutlineOptions
from lookalike_plugins.refiners.second_look import Study

_REGION = 32  # cells along the side of the most that is looked at in one picture
_LOOKED_AT = 4  # candidates for each teacher that is chosen
_AT_ONCE = 20
_OFFSET, _GAIN = 0.17, 1.2  # so that a likely match scores as it does in the scan


@dataclass(frozen=True, eq=False)
class _Grid:
    """Cells, less the mean and scaled."""

    cells: Floats

    @cached_property
    def sums(self) -> Floats:
        return layouts.integrate(self.cells)


class Region(NamedTuple):
    """The cells round a window, facing like the query."""

    grid: _Grid
    window: Doubles
    """Its box in these cells, as corners."""
    origin: Doubles
    cell: Doubles
    """The picture's x, y is origin + cell * (x, y). Across, `cell` is negative if mirrored."""

    def in_pixels(self, corners: Doubles) -> Doubles:
        """Return the picture's x, y, width and height for corners in these cells."""
        return sized((corners.reshape(2, 2) * self.cell + self.origin).ravel())

    def in_cells(self, box: Box) -> Doubles:
        """Return the corners of a box in the picture."""
        points = (np.reshape(box.corners, (2, 2)) - self.origin) / self.cell
        return np.concatenate([points.min(axis=0), points.max(axis=0)])


class _Fit(NamedTuple):
    corners: Doubles
    layout: Floats
    content: Floats
    """The direction of its object's cells."""
    responses: Floats
    """By cell: 0 is usual, and 1 the highest in the box."""


def _unit(values: Floats) -> Floats:
    return np.asarray(values / (np.linalg.norm(values) + np.float32(1e-12)))


def _inside(layout: Floats) -> Floats:
    return np.asarray(layout[1:-1, 1:-1].mean(axis=(0, 1)))


def _ring(layout: Floats) -> Floats:
    total = layout.sum(axis=(0, 1)) - layout[1:-1, 1:-1].sum(axis=(0, 1))
    return np.asarray(total / (layouts.SIDE**2 - layouts.PARTS**2))


def sized(corners: Doubles) -> Doubles:
    """Return x, y, width and height for two opposite corners."""
    return np.concatenate([np.minimum(corners[:2], corners[2:]), np.abs(corners[2:] - corners[:2])])


def _corners(example: Framed) -> Doubles:
    sides = np.array(example.cells.shape[1::-1])
    margins = np.maximum(sides - np.array([example.width, example.height]), 0) / 2
    return np.concatenate([margins, sides - margins])


class OutlineStudy(Study):
    """Scores are a cosine with the query, in standard deviations of a random cell's."""

    def __init__(self, options: OutlineOptions, context: Context, view: View) -> None:
        super().__init__(context, view)
        self._options = options
        # Halfway to white: the commonest directions count less, and noise is not blown up.
        self._scale = (self.variances + 1e-3 * self.variances.mean()) ** np.float32(-0.25)
        # Teachers are looked at twice, and a picture's further windows mostly share their cells.
        self._grid = lru_cache(_LOOKED_AT * options.teachers + 2)(self._read)

    def learn(self, first: Table) -> None:
        options, (positives, negatives) = self._options, self.view.finest()
        self._aspect = statistics.geometric_mean(each.width / each.height for each in positives)
        # A network describes a small thing differently, so the query is also described small.
        # Only the first example is: an average of several would be arranged like too many things.
        copied = self._layout(replace(self.view, size=options.small).finest()[0][0])
        whitening = np.pad(self._scale, (0, copied.shape[2] - len(self._scale)))
        self._arrangement = layouts.pattern_of(copied, whitening, ring=False, mean_share=0)

        own = np.sum([self._either_way(each) for each in positives], axis=0)
        self._aim(own)
        self._kind = _unit(np.sum([self._content(each) for each in positives], axis=0))
        self._negatives = [self._content(each) for each in negatives]
        if not options.teachers:
            return

        # Query expansion: add the best hits, each weighted by its cosine cubed.
        regions = [self.region(row) for row in first[: _LOOKED_AT * options.teachers]]
        regions.sort(key=lambda at: -self._foreground(at.grid.cells, at.window) @ self._kind)
        teachers = self.context.map(self._as_kind, regions[: options.teachers])
        contents = np.array([fit.content for fit in teachers])
        beliefs = np.maximum(contents @ self._kind, 0) ** 3
        self._aim(own + np.tensordot(beliefs, [_unit(fit.layout) for fit in teachers], 1))
        self._kind = _unit(len(positives) * self._kind + beliefs @ contents)

    def _layout(self, example: Framed) -> Floats:
        sums = layouts.integrate(self._scaled(example.cells))
        return _unit(layouts.describe(sums, _corners(example)))

    def _either_way(self, example: Framed) -> Floats:
        """Return the mean of an example's layout and its mirror image's."""
        mirrored = example._replace(cells=self.flipped(example.cells))
        return _unit(self._layout(example) + self._layout(mirrored))

    def _content(self, example: Framed) -> Floats:
        """Return the direction of the cells in an example's box that its surroundings lack."""
        cells = self._scaled(example.cells)
        responses = cells @ self._finder_of(self._layout(example))
        return _unit(layouts.foreground(cells, responses, _corners(example)))

    def _foreground(self, cells: Floats, box: Doubles) -> Floats:
        return _unit(layouts.foreground(cells, cells @ self._finder, box))

    def _finder_of(self, layout: Floats) -> Floats:
        against = np.float32(self._options.surroundings) * _unit(_ring(layout))
        return _unit(_inside(layout)) - against

    def _unwanted(self, content: Floats) -> float:
        """Return how much more it resembles a negative example than the query."""
        return max([0, *(float(content @ (wrong - self._kind)) for wrong in self._negatives)])

    def _aim(self, layout: Floats) -> None:
        self._finder = self._finder_of(layout)
        # Where things happened to lie round the query says nothing of another object's extent.
        ringed = np.broadcast_to(_ring(layout), layout.shape).copy()
        ringed[1:-1, 1:-1] = layout[1:-1, 1:-1]
        even, share = np.ones(layout.shape[2], np.float32), self._options.mean_share
        self._pattern = layouts.pattern_of(ringed, even, ring=True, mean_share=share)
        parts, inside = layout[1:-1, 1:-1], _inside(layout)
        upper, middle = parts[:2].mean(axis=(0, 1)), parts[:, 1:3].mean(axis=(0, 1))
        self._bearings = [_unit(each) for each in (_ring(layout), upper - inside, middle - inside)]

    def _scaled(self, grid: Floats) -> Floats:
        channels = len(self._scale)
        cells = np.zeros(
            (*grid.shape[:2], -(-channels // layouts.LANES) * layouts.LANES), np.float32
        )
        np.multiply(grid - self.mean, self._scale, out=cells[..., :channels])
        return cells

    def _read(self, segment: int, level: int, x: int, y: int, shape: Shape, flip: bool) -> _Grid:
        cells = self.context.segments[segment].block(level, y, x, shape)
        return _Grid(self._scaled(self.flipped(cells) if flip else cells))

    def region(self, window: Table) -> Region:
        """Return the cells round a candidate."""
        number, picture, box = int(window["segment"]), int(window["picture"]), window["box"]
        segment = self.context.segments[number]
        size = np.array(segment.size_of(picture))
        for level in segment.levels_of(picture):  # the finest that holds the box
            whole = segment.levels[level, [COLUMNS, ROWS]]
            cell = size / whole
            if (box[2:] / cell).max() <= 0.75 * _REGION:
                break
        corners = np.concatenate([box[:2], box[:2] + box[2:]]) / np.tile(cell, 2)
        sides = np.minimum(_REGION, whole)
        start = np.clip(np.round((corners[:2] + corners[2:] - sides) / 2), 0, whole - sides)
        corners = np.clip(corners - np.tile(start, 2), 0, np.tile(sides, 2))
        flip = bool(self.flips(window))
        grid = self._grid(number, level, int(start[0]), int(start[1]), (sides[1], sides[0]), flip)
        if not flip:
            return Region(grid, corners, start * cell, cell)
        corners[[0, 2]] = sides[0] - corners[[2, 0]]
        origin = (start + sides * np.array([1, 0])) * cell
        return Region(grid, corners, origin, cell * [-1, 1])

    def _as_kind(self, region: Region) -> _Fit:
        options, cells, sums = self._options, region.grid.cells, region.grid.sums
        responses = cells @ self._finder
        low = float(np.partition(responses, responses.size // 10, axis=None)[responses.size // 10])

        def cover(box: Doubles, reach: float = 1.0) -> Doubles:
            return layouts.cover(responses, box, reach, low, float(options.cover))

        starts = np.array([region.window, cover(region.window)])
        starts = starts[(starts[:, 2:] > starts[:, :2]).all(axis=1)]
        laid_out, _ = layouts.climb(sums, starts, self._pattern, self._aspect, options.stiffness)
        corners = laid_out + options.cover_say * (cover(laid_out, float(options.reach)) - laid_out)
        content = _unit(layouts.foreground(cells, responses, corners))
        highest = max(layouts.peak(responses, corners) - low, 1e-6)
        relative = np.asarray((responses - low) / highest, np.float32)
        return _Fit(corners, layouts.describe(sums, laid_out), content, relative)

    def case(self, region: Region) -> head.Case:
        """Return a first box for the thing in a region, with the evidence for correcting it."""
        fit = self._as_kind(region)
        directions = np.array([self._kind, fit.content, *self._bearings], np.float32)
        maps = evidence.maps_of(region.grid.cells, fit.responses, directions)
        return head.Case(maps, fit.corners, self._aspect)

    def _as_small_copy(self, region: Region) -> tuple[Doubles, float]:
        options, sums = self._options, region.grid.sums
        centre = np.tile((region.window[:2] + region.window[2:]) / 2, 2)
        starts = np.array([region.window, centre + 0.75 * (region.window - centre)])
        corners, merit = layouts.climb(
            sums, starts, self._arrangement, self._aspect, options.stiffness
        )
        content = _unit(_inside(layouts.describe(sums, corners)))
        return corners, options.copy * (merit - options.chance) - self._unwanted(content)

    def _judged(self, candidates: Table) -> list[tuple[Doubles, float]]:
        regions, judged = [*map(self.region, candidates)], []
        cases = [*map(self.case, regions)]
        # The head has learnt to read only such cells as tell what they are a part of.
        suits = self.traits.refinement.startswith("outline")
        fitted = head.corrected(cases) if suits else [(case.corners, 0.5) for case in cases]
        for window, region, (corners, chance) in zip(candidates, regions, fitted, strict=True):
            content = self._foreground(region.grid.cells, corners)
            doubt = self._unwanted(content) + self._options.fit * (1 - chance) + _OFFSET
            fits = [(corners, float(content @ self._kind) - doubt)]
            segment = self.context.segments[int(window["segment"])]
            finest = window["level"] == segment.levels_of(int(window["picture"]))[0]
            if finest and self._options.copy:
                fits.append(self._as_small_copy(region))
            corners, score = max(fits, key=lambda fit: fit[1])
            judged.append((region.in_pixels(corners), score))
        return judged

    def judge(self, candidates: Table) -> tuple[Doubles, Doubles]:
        parts = np.array_split(candidates, -(-len(candidates) // _AT_ONCE))
        judged = (each for part in self.context.map(self._judged, parts) for each in part)
        boxes, scores = zip(*judged, strict=True)
        self._grid.cache_clear()
        variances = self.variances * self._scale**2
        deviation = np.sqrt(
            self._kind[: len(variances)] ** 2 @ variances / max(variances.sum(), 1e-30)
        )
        return np.array(boxes), _GAIN * np.array(scores) / max(deviation, 1e-3)
