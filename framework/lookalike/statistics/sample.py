"""The pictures, and the parts of them, that stand for a collection."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lookalike.core.arrays import Floats, Shape, Table
from lookalike.store.scope import Scope
from lookalike.store.segment import OWNER, ROWS, Segment

_CELLS = 5_000_000
_FEWEST_PICTURES = 64
_USUAL_CHANNELS = 32  # the work grows with the square of the channels, so more get fewer cells
_MIXER = 0x61C8864680B583EB  # scatters the pages of one file
_TILE_SIDES = 5  # of a template; so transforms stay small


class Tile(NamedTuple):
    """A block of one level."""

    segment: Segment
    level: int
    y: int
    x: int
    shape: Shape

    def cells(self) -> Floats:
        """Return (rows, columns, principal channels)."""
        return self.segment.block(self.level, self.y, self.x, self.shape)


def _budget(scope: Scope) -> float:
    return _CELLS * min(_USUAL_CHANNELS / scope.layer.codec.channels, 1) ** 2


def representatives(scope: Scope, pictures: int | None = None) -> Table:
    """Return rows of `Scope.table`: so many, or by default enough for five million cells.

    They are chosen by a hash of their content, so most changes to a large collection leave them be.
    """
    table, budget = scope.table, _budget(scope)
    ranked = table.take(np.argsort(table["digest"] + table["page"] * _MIXER, kind="stable"))
    shares = np.minimum(ranked["cells"], budget / _FEWEST_PICTURES)
    return ranked[: pictures or np.searchsorted(np.cumsum(shares), budget) + 1]


def tiles_of(scope: Scope, rows: Table) -> Iterator[Tile]:
    """Yield all of each picture, or of a very detailed one its share, from random places."""
    share = _budget(scope) / min(len(rows), _FEWEST_PICTURES)
    side = _TILE_SIDES * scope.layer.traits.longest_side
    for number, picture in rows[["segment", "picture"]].tolist():
        segment = scope.layer.segments[number]
        tiles = [
            Tile(segment, level, y, x, (min(height - y, side), min(width - x, side)))
            for level in segment.levels_of(picture)
            for height, width in [segment.levels[level, ROWS:OWNER].tolist()]
            for y, x in itertools.product(range(0, height, side), range(0, width, side))
        ]
        taken = 0
        seed = int(segment.pictures["digest"][picture]) % 2**63
        for at in np.random.default_rng(seed).permutation(len(tiles)):
            if taken < share:
                taken += tiles[at].shape[0] * tiles[at].shape[1]
                yield tiles[at]
