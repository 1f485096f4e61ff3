"""What the pixels say of a pose: whether it shows the query's thing, or how like it that is."""

import math
from typing import NamedTuple

import numpy as np

from lookalike import Box, Bytes, Context, Cutout, Doubles, Table, poses_of
from lookalike_plugins.refiners.align import filters
from lookalike_plugins.refiners.align.comparison import Comparison
from lookalike_plugins.refiners.align.options import AlignOptions
from lookalike_plugins.refiners.align.pattern import SIDES, Pattern, Registered, readonly, to_pixels

_REACH = 0.25  # of a candidate's side, by which its pose may move
_RESPONSE_A_CORRELATION = 32  # stands in for the response, if the feature is too slow to ask
_CANCELLED = 0.75  # a correlation that shows the print to be of another colour
_AS_GOOD = 0.02


class Verdict(NamedTuple):
    """A fitted pose, judged."""

    pose: Doubles
    """(3, 3), from shares of the query's box."""
    response: float
    """The whitened template's."""
    comparison: Comparison | None = None
    """None unless the response is significant."""
    same: bool = False
    cleaner: Cutout | None = None
    """Its own pixels, if it is the same thing without the print that lies over the query."""


class Judge:
    """Fits and judges poses. Threads can share it."""

    def __init__(self, options: AlignOptions, context: Context) -> None:
        self._options, self._context = options, context

    def best(self, rivals: Table, patterns: list[Pattern]) -> tuple[int, Verdict] | None:
        """Return the best of the poses at one place, as a coarse fit decides, and its verdict.

        patterns : by rival
        """
        poses = np.zeros((len(rivals), 3, 3))
        poses[:, :2], poses[:, 2, 2] = poses_of(rivals), 1
        side = math.sqrt(abs(np.linalg.det(poses[0]))) + 1e-6
        region = Box(*rivals["box"][0]).grown(_REACH * side)
        if (picture := self._context.pixels(rivals[0], region, SIDES[-1] / side)) is None:
            return None
        pixels, to_these = readonly(picture.pixels), to_pixels(picture)
        first = SIDES[2 if rivals["support"][0] else 0]  # a scan's box is the rougher
        starts = zip(patterns, to_these @ poses, strict=True)
        coarse = [pattern.registered(pixels, pose, first) for pattern, pose in starts]
        best = int(np.argmax([fitted.correlation for fitted in coarse]))
        if (verdict := self._verdict(patterns[best], pixels, coarse[best])) is None:
            return None
        if verdict.same:
            verdict = self._plainest(patterns[best], pixels, verdict)
        return best, verdict._replace(pose=np.linalg.inv(to_these) @ verdict.pose)

    def _verdict(self, pattern: Pattern, pixels: Bytes, start: Registered) -> Verdict | None:
        significant = self._options.significant
        if (pose := pattern.refined(pixels, start)) is None:
            return None
        response = self._response(pixels, pose)
        if response is not None and response <= significant:
            return Verdict(pose, response)
        side = pattern.finest(pose)
        own, other = pattern.own(side), pattern.patch(pixels, pose, side)
        comparison = Comparison(own, other)
        if response is None:
            response = _RESPONSE_A_CORRELATION * comparison.correlation**2
        if response <= significant:
            return Verdict(pose, response)
        if self._is_whole(comparison):
            reverse = Comparison(other, own)  # a plus has all the ink of a minus
            same = not reverse.is_enclosed() or self._is_whole(reverse)
            return Verdict(pose, response, comparison, same)
        # Print over the query is in no copy. If the query's surroundings account for all that a
        # copy leaves unexplained, it is the copy's ink that must all be there.
        in_view = side == pattern.finest() and other.inside.sum() == own.inside.sum()
        allowed = pattern.clutter * (2 if comparison.correlation > _CANCELLED else 1.1)
        overprinted = (
            in_view and comparison.unexplained() < allowed and not comparison.is_enclosed()
        )
        if overprinted and self._is_whole(reverse := Comparison(other, own)):
            return Verdict(pose, response, reverse, True, pattern.cutout(pixels, pose))
        return Verdict(pose, response, comparison)

    def _is_whole(self, comparison: Comparison) -> bool:
        options = self._options
        return comparison.correlation >= options.correlation and any(
            each.overall <= options.missing and each.worst <= options.worst
            for each in comparison.missing()
        )

    def _response(self, pixels: Bytes, pose: Doubles) -> float | None:
        """Return the whitened template's response to what a pose shows, if that is quick to get."""
        context, view = self._context, self._context.view
        traits, upright = context.feature.traits, [p for p in context.probes if not p.angle]
        if not (traits.quick and upright):
            return None
        template = upright[0].template  # unmirrored, and at the usual size
        shape = np.array(view.shape) + 2 * traits.margin
        down, across = 1 / (traits.cell * np.array(view.extent))
        top, left = (1 - shape / view.extent) / 2
        to_pixels = pose @ [[across, 0, left], [0, down, top], [0, 0, 1]]
        warped = filters.warp(pixels, to_pixels[:2], *(shape * traits.cell))
        cells = context.feature.cells(readonly(warped))[traits.margin :, traits.margin :]
        window = cells[: view.shape[0], : view.shape[1]] @ context.codec.basis
        return float(np.vdot(window, template.weights)) + template.bias

    def _plainest(self, pattern: Pattern, pixels: Bytes, verdict: Verdict) -> Verdict:
        """Return an upright or unmirrored pose of a symmetric thing, if that fits as well."""
        for start in pattern.plainer_poses(verdict.pose):
            other = self._verdict(pattern, pixels, pattern.registered(pixels, start, SIDES[2]))
            if other and other.same and _correlation(other) > _correlation(verdict) - _AS_GOOD:
                return other
        return verdict


def _correlation(verdict: Verdict) -> float:
    return verdict.comparison.correlation if verdict.comparison else 0
