"""The plugin. Its kernels load when first used."""

from dataclasses import dataclass
from functools import partial

from lookalike import Context, Refiner, Table
from lookalike_plugins.refiners.outline.options import OutlineOptions
from lookalike_plugins.refiners.second_look import SecondLook


@dataclass(frozen=True)
class Outline(OutlineOptions, Refiner):
    """Fits each box to its object, and expands the query. For a network's cells."""

    name = "outline"
    reads_windows = True

    def plan(self, context: Context) -> SecondLook:
        from lookalike_plugins.refiners.outline.study import OutlineStudy

        return SecondLook(context, partial(OutlineStudy, self))

    def refine(self, plan: SecondLook, candidates: Table, apart: bool) -> Table:
        return plan.refine(candidates, apart)
