"""The plugin. Its kernels load when first used."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lookalike import (
    Arrays,
    Cutout,
    Floats,
    Ints,
    Lists,
    Matcher,
    Picture,
    Postings,
    Quota,
    Rows,
    Table,
    Visit,
)

from .budget import Budget, magnification

_EXAMPLES = 4


@dataclass(frozen=True)
class Keypoints(Matcher):
    """Finds the same thing at any size and angle, or mirrored, by keypoints that agree."""

    name = "keypoints"
    refinement = "align"
    shortlist = 256

    def fit(self, pictures: Iterator[Picture]) -> Arrays:
        with np.load(Path(__file__).with_name("vocabulary.npz")) as shipped:
            return dict(shipped)

    def scale(self, width: int, height: int, min_size: int | None = None) -> float:
        return min(magnification(width, height, min_size), 1.0)

    def describe(self, picture: Picture, vocabulary: Arrays, min_size: int | None = None) -> Arrays:
        from .columns import columns_of

        return columns_of(picture.pixels, Budget.of(*picture.size, min_size), vocabulary)

    def plan(self, examples: Sequence[Cutout], vocabulary: Arrays) -> Any:
        from .query import lookups_of

        return [
            lookup
            for number, cutout in enumerate(examples[:_EXAMPLES])
            for lookup in lookups_of(cutout, number, vocabulary)
        ] or None

    def propose(self, plan: Any, rows: Rows, pictures: Ints, quota: Quota) -> Table:
        from .proposals import propose

        return propose(plan, rows, pictures, quota)

    def post(self, rows: Rows, vocabulary: Arrays) -> Postings:
        from .screening import postings_of

        return postings_of(rows)

    def visit(self, plan: Any, postings: int) -> Visit:
        from .screening import visit_of

        return visit_of(plan, postings)

    def vote(self, visit: Visit, lists: Lists) -> Floats:
        from .screening import votes_of

        return votes_of(visit, lists)

    def correspond(self, segments: Iterable[tuple[Rows, Ints]], part: int, parts: int) -> Table:
        from .correspondence import correspond

        return correspond(segments, part, parts)
