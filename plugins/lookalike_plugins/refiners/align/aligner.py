"""The work of the refiner `align` on one query."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from lookalike import (
    Box,
    Bytes,
    Context,
    Doubles,
    Flags,
    Floats,
    Ints,
    Table,
    leaders,
    picture_keys,
    poses_of,
    ranks_within,
    set_poses,
)
from lookalike_plugins.refiners.align import filters
from lookalike_plugins.refiners.align.comparison import Comparison
from lookalike_plugins.refiners.align.options import AlignOptions
from lookalike_plugins.refiners.align.pattern import SIDES, Pattern, Registered, readonly, to_pixels

SAME = 20.0
"""Verified copies score more than this, and all else less."""
_BATCH = 8
"""Places of each route that are examined before deciding whether to go on."""
_ONE_PLACE = 0.4  # the overlap above which poses are rivals
_AGREE = 0.3  # and above which two routes point to one place
_PROMISING = 0.5  # of the likely score. A scan gives any copy that it can see far more.
_REACH = 0.25  # of a candidate's side, by which its pose may move
_UNRELATED = 2.5
"""The template's usual response where a pose has been fitted to something else."""
_RESPONSE_A_CORRELATION = 32  # stands in for the response, if the feature is too slow to ask
_AS_GOOD = 0.02


class Verdict(NamedTuple):
    """What the pixels say of a candidate."""

    pose: Doubles
    """(3, 3), to the pixels at hand."""
    response: float
    correlation: float
    missing: float = 1.0
    same: bool = False
    comparison: Comparison | None = None


class Fit(NamedTuple):
    """The best of some rival candidates."""

    place: int
    pose: Doubles
    """(2, 3), to the original's pixels."""
    verdict: Verdict


class Aligner:
    """Goes down each route's candidates, for as long as it finds something there."""

    def __init__(self, options: AlignOptions, context: Context) -> None:
        self._options, self._context = options, context
        self._patterns = list(map(Pattern, context.examples))
        self._likely = context.feature.traits.likely_score

    def refine(self, candidates: Table, apart: bool) -> Table:
        """Return the candidates with new scores, and those that fit with new poses."""
        options, given, keys = self._options, candidates.copy(), picture_keys(candidates)
        proposed, missing = given["support"] > 0, np.zeros(len(given))
        candidates["score"][proposed] += options.template * (_UNRELATED - options.chance)
        scanned = np.flatnonzero(~proposed & (given["score"] > _PROMISING * self._likely))
        if not apart:
            scanned = scanned[ranks_within(keys[scanned]) == 0]

        def examine(rivals: Ints) -> bool:
            """Examine the poses at one place, and return whether anything is there."""
            if not (found := self._best_fit(given[rivals])):
                return False
            row = rivals[found.place]
            missing[row] = self._record(candidates[row : row + 1], given["score"][row], found)
            return found.verdict.response > options.significant

        settled = set[int]()  # pictures that hold a copy, and need no further look
        for rows in (np.flatnonzero(proposed), scanned):
            places = (each for each in _by_place(given, rows) if keys[each[0]] not in settled)
            batch = list(islice(places, _BATCH))
            while batch and len(settled) < self._context.top:
                fruitful = any(self._context.map(examine, batch))
                if not apart:
                    settled.update(keys[candidates["verified"]].tolist())
                batch = list(islice(places, _BATCH))
                if batch and not fruitful and given["score"][batch[0][0]] < self._likely:
                    break
        alike = ~candidates["verified"]
        believed = (missing > 0) | (given["score"] >= self._likely)
        _add_agreement(candidates, given["score"], proposed & alike, ~proposed & alike, believed)
        candidates["score"][alike] = below_same(candidates["score"][alike], missing[alike])
        return candidates

    def _best_fit(self, rivals: Table) -> Fit | None:
        """Return the best of the poses at one place, which a coarse fit of each decides."""
        proposed, poses = rivals["support"][0] > 0, np.zeros((len(rivals), 3, 3))
        poses[:, :2], poses[:, 2, 2] = poses_of(rivals), 1
        side = math.sqrt(abs(np.linalg.det(poses[0]))) + 1e-6
        region = Box(*rivals["box"][0]).grown(_REACH * side)
        if (picture := self._context.pixels(rivals[0], region, SIDES[-1] / side)) is None:
            return None
        pixels, to_these = readonly(picture.pixels), to_pixels(picture)
        patterns, first = (
            [self._patterns[at] for at in rivals["example"]],
            SIDES[2 if proposed else 0],
        )
        coarse = [
            each.registered(pixels, pose, first)
            for each, pose in zip(patterns, to_these @ poses, strict=True)
        ]
        place = int(np.argmax([fitted.correlation for fitted in coarse]))
        if (verdict := self._judge(patterns[place], pixels, coarse[place])) is None:
            return None
        if verdict.same:
            verdict = self._plainest(patterns[place], pixels, verdict)
        return Fit(place, np.asarray(np.linalg.solve(to_these, verdict.pose)[:2]), verdict)

    def _record(self, candidate: Table, score: float, fit: Fit) -> float:
        """Write a fit into its candidate, which came with this score. Return the ink missing."""
        options, verdict = self._options, fit.verdict
        believed, proposed = verdict.response > options.significant, candidate["support"][0] > 0
        if verdict.same:
            candidate["score"], candidate["verified"] = SAME * (1 + verdict.correlation), True
        elif proposed or believed:
            usual = options.chance if proposed else options.significant
            candidate["score"] = score + options.template * (max(verdict.response, 0) - usual)
        if not (believed and verdict.comparison):
            return 0
        # A scan's box stands unless the pixels agree, as any round thing fits at any angle.
        if proposed or verdict.correlation >= options.correlation:
            set_poses(candidate, fit.pose, verdict.comparison.outline())
        return verdict.missing

    def _judge(self, pattern: Pattern, pixels: Bytes, start: Registered) -> Verdict | None:
        options = self._options
        if (pose := pattern.refined(pixels, start)) is None:
            return None
        response = self._response(pixels, pose)
        if response is not None and response <= options.significant:
            return Verdict(pose, response, 0)
        side = pattern.finest(pose)
        comparison = Comparison(pattern.own(side), pattern.patch(pixels, pose, side))
        correlation, missing = comparison.correlation, comparison.missing()
        if response is None:
            response = _RESPONSE_A_CORRELATION * correlation**2
        whole = any(m.overall <= options.missing and m.worst <= options.worst for m in missing)
        same = whole and correlation >= options.correlation and response > options.significant
        return Verdict(pose, response, correlation, min(missing).overall, same, comparison)

    def _response(self, pixels: Bytes, pose: Doubles) -> float | None:
        """Return the whitened template's response to what a pose shows, if that is quick to get."""
        context = self._context
        traits, upright = context.feature.traits, [p for p in context.probes if not p.angle]
        if not (traits.quick and upright):
            return None
        template = upright[0].template  # unmirrored, and at the usual size
        shape = np.array(context.view.shape) + 2 * traits.margin
        (down, across), (top, left) = (
            1 / np.array(context.view.extent),
            0.5 - shape / context.view.extent / 2,
        )
        frame = [[across / traits.cell, 0, left], [0, down / traits.cell, top], [0, 0, 1]]
        warped = filters.warp(pixels, (pose @ frame)[:2], *(shape * traits.cell))
        cells = context.feature.cells(readonly(warped))[traits.margin :, traits.margin :]
        window = cells[: template.shape[0], : template.shape[1]] @ context.codec.basis
        return float(np.vdot(window, template.weights)) + template.bias

    def _plainest(self, pattern: Pattern, pixels: Bytes, verdict: Verdict) -> Verdict:
        """Return an upright or unmirrored pose of a symmetric thing, if that fits as well."""
        for start in pattern.plainer_poses(verdict.pose):
            other = self._judge(pattern, pixels, pattern.registered(pixels, start, SIDES[2]))
            if other and other.same and other.correlation > verdict.correlation - _AS_GOOD:
                return other
        return verdict


def _add_agreement(
    candidates: Table, scanned_scores: Floats, proposed: Flags, scanned: Flags, believed: Flags
) -> None:
    """Add the scores of a scan and a matcher that point to one place, as independent evidence.

    The sum goes to the proposal if its pose is believed, and otherwise to the scan's box.
    """
    rows = np.flatnonzero(proposed | scanned)
    first = np.where(scanned[rows], scanned_scores[rows], -np.inf)  # so that the scan's boxes lead
    led_by = rows[
        leaders(candidates["box"][rows], first, _AGREE, groups=picture_keys(candidates)[rows])
    ]
    agree = proposed[rows] & scanned[led_by]
    own, other, scores = rows[agree], led_by[agree], candidates["score"]
    sums = scores[own] + np.maximum(scanned_scores[other], 0)
    np.maximum.at(scores, np.where(believed[own], own, other), sums)


def below_same(scores: Doubles, missing: Doubles) -> Doubles:
    """Return scores with their upper half bent to stay under `SAME`, and less for missing ink."""
    knee = SAME / 2
    bent = knee + 0.999 * knee * np.tanh(scores / knee - 1) * (1 - missing / 4)
    return np.where(scores > knee, bent, scores)


def _by_place(candidates: Table, rows: Ints) -> Iterator[Ints]:
    """Yield some rows in groups that overlap, in the order of each group's best."""
    some = candidates[rows]
    led_by = leaders(some["box"], some["score"], _ONE_PLACE, groups=picture_keys(some))
    for leader in np.flatnonzero(led_by == np.arange(len(rows))):
        yield rows[led_by == leader]
