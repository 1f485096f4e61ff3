"""The plugin. Its kernels load when first used."""

from dataclasses import dataclass
from functools import partial

import numpy as np

import lookalike
from lookalike import Context, Refiner, Table, picture_keys
from lookalike_plugins.refiners.outline.options import OutlineOptions
from lookalike_plugins.refiners.second_look import SecondLook

_SAME_OBJECT = 0.3  # the IoU above which a search keeps only one of two matches


class _SteadyLook(SecondLook):
    """A second look in which asking for more matches changes none that was found before."""

    _first: Table | None = None

    def refine(self, candidates: Table, apart: bool) -> Table:
        judged = super().refine(candidates, apart)
        if not apart:
            self._first = judged[np.argsort(-judged["score"], kind="stable")]
            return judged
        if self._first is not None:
            first = self._first[np.isin(picture_keys(self._first), picture_keys(judged))]
            judged = np.concatenate([first, judged])
        # Many windows lead to one object. The earliest gives its box, as a longer shortlist only
        # adds later ones, and none outscores the match that ranked its picture.
        keys, order = picture_keys(judged), np.arange(len(judged))
        _, leading, picture = np.unique(keys, return_index=True, return_inverse=True)
        judged["score"] = np.minimum(judged["score"], judged["score"][leading][picture])
        led_by = lookalike.leaders(judged["box"], -order, _SAME_OBJECT, groups=keys)
        return judged.compress(led_by == order)


@dataclass(frozen=True)
class Outline(OutlineOptions, Refiner):
    """Fits each box to its object, and expands the query. For a network's cells."""

    name = "outline"
    reads_windows = True

    def plan(self, context: Context) -> SecondLook:
        from lookalike_plugins.refiners.outline.study import OutlineStudy

        return _SteadyLook(context, partial(OutlineStudy, self))

    def refine(self, plan: SecondLook, candidates: Table, apart: bool) -> Table:
        return plan.refine(candidates, apart)
