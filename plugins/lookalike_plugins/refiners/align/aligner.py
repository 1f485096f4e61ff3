"""The work of the refiner `align` on one query."""

import math
from typing import NamedTuple

import numpy as np

from lookalike import Box, Bytes, Context, Doubles, Ints, Table, picture_keys, poses_of, set_poses
from lookalike_plugins.refiners.align import filters
from lookalike_plugins.refiners.align.comparison import Comparison
from lookalike_plugins.refiners.align.options import AlignOptions
from lookalike_plugins.refiners.align.pattern import SIDES, Pattern, readonly, to_pixels

SAME = 20.0
"""Verified copies score more than this, and all else less."""
_BATCH = 8
"""Pictures of each route that are examined before deciding whether to go on."""
_POSES = 3  # in one picture
_REACH = 0.35  # of a candidate's side, by which its pose may move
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


class Aligner:
    """Goes down each route's candidates, for as long as it finds something there."""

    def __init__(self, options: AlignOptions, context: Context) -> None:
        self._options, self._context = options, context
        self._patterns = list(map(Pattern, context.examples))
        self._likely = context.feature.traits.likely_score

    def refine(self, candidates: Table, apart: bool) -> Table:
        """Return the candidates with new scores, and those that fit with new poses."""
        options, given = self._options, candidates.copy()
        proposed = given["support"] > 0
        candidates["score"][proposed] += options.template * (_UNRELATED - options.chance)
        keys, missing = picture_keys(given), np.zeros(len(given))
        queues = [_by_picture(keys, np.flatnonzero(rows), apart) for rows in (proposed, ~proposed)]
        settled = set[int]()  # pictures that need no further look

        def examine(rows: Ints) -> bool:
            """Examine one picture's candidates, and return whether it holds anything."""
            for row in rows:
                if keys[row] in settled:
                    return True
                missing[row] = self._examine(given[row : row + 1], candidates[row : row + 1])
                if candidates["verified"][row] and not apart:
                    settled.add(keys[row])
            return bool(
                (
                    candidates["score"][rows] >= np.maximum(given["score"][rows] + 1, self._likely)
                ).any()
            )

        for queue in queues:
            for start in range(0, len(queue), _BATCH):
                found = self._context.map(examine, queue[start : start + _BATCH])
                following = queue[start + _BATCH : start + _BATCH + 1]
                if not any(found) and not any(
                    given["score"][rows[0]] >= self._likely for rows in following
                ):
                    break
        alike = ~candidates["verified"]
        candidates["score"][alike] = below_same(candidates["score"][alike], missing[alike])
        return candidates

    def _examine(self, given: Table, refined: Table) -> float:
        """Judge one candidate, write what is found into `refined`, and return the ink missing."""
        options, pattern, proposed = (
            self._options,
            self._patterns[given["example"][0]],
            given["support"][0] > 0,
        )
        pose, box = np.vstack([poses_of(given)[0], [0, 0, 1]]), Box(*given["box"][0])
        side = math.sqrt(abs(np.linalg.det(pose))) + 1e-6
        picture = self._context.pixels(given[0], box.grown(_REACH * side), SIDES[-1] / side)
        if picture is None:
            return 0
        pixels, to_these = readonly(picture.pixels), to_pixels(picture)
        verdict = self._judge(pattern, pixels, to_these @ pose, SIDES[2 if proposed else 0])
        if verdict is None:
            return 0
        if verdict.same:
            verdict = self._plainest(pattern, pixels, verdict)
            refined["score"], refined["verified"] = SAME * (1 + verdict.correlation), True
        elif proposed or verdict.response > options.significant:
            usual = options.chance if proposed else options.significant
            refined["score"] = given["score"] + options.template * (
                max(verdict.response, 0) - usual
            )
        if verdict.comparison and (verdict.same or verdict.response > options.significant):
            fitted = np.linalg.solve(to_these, verdict.pose)[:2]
            set_poses(refined, fitted, verdict.comparison.outline())
            return verdict.missing
        return 0

    def _judge(self, pattern: Pattern, pixels: Bytes, start: Doubles, first: int) -> Verdict | None:
        options = self._options
        if (pose := pattern.fit(pixels, start, first)) is None:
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
        traits, template = context.feature.traits, context.probes[0].template
        upright = context.probes[0].angle == 0 and not context.probes[0].mirrored
        if not (traits.quick and upright):
            return None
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
            other = self._judge(pattern, pixels, start, SIDES[2])
            if other and other.same and other.correlation > verdict.correlation - _AS_GOOD:
                return other
        return verdict


def below_same(scores: Doubles, missing: Doubles) -> Doubles:
    """Return scores with their upper half bent to stay under `SAME`, and less for missing ink."""
    knee = SAME / 2
    bent = knee + 0.999 * knee * np.tanh(scores / knee - 1) * (1 - missing)
    return np.where(scores > knee, bent, scores)


def _by_picture(keys: Ints, rows: Ints, apart: bool) -> list[Ints]:
    """Return rows in groups, one for each picture, in their order. Further matches stand alone."""
    groups: dict[int, list[int]] = {}
    for row in rows.tolist():
        groups.setdefault(row if apart else keys[row], []).append(row)
    return [np.array(group[:_POSES]) for group in groups.values()]
