"""The plugin. Its kernels load when first used."""

from dataclasses import dataclass
from typing import Any

from lookalike import Context, Refiner, Table
from lookalike_plugins.refiners.align.options import AlignOptions


@dataclass(frozen=True)
class Align(AlignOptions, Refiner):
    """Fits each pose to the pixels, and verifies the copies among the candidates."""

    name = "align"

    def plan(self, context: Context) -> Any:
        from lookalike_plugins.refiners.align.aligner import Aligner

        return Aligner(self, context)

    def refine(self, plan: Any, candidates: Table, apart: bool) -> Table:
        refined: Table = plan.refine(candidates, apart)
        return refined
