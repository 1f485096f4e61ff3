"""A matcher's rows, picture after picture."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays, Bytes, Ints
from lookalike.store.mapped import Header, Mapped

PREFIX_BITS = 6
"""In an inverted file, a word's postings are sorted by so many of their codes' highest bits."""
SHOWN = "(shown)"
"""Among a picture's own arrays, its width and height in the square pixels that the matcher saw."""
_ALIGNMENT = 64

Layout = dict[str, tuple[str, list[int], int]]
"""By column: its type, the shape of a row, and its first word."""


@dataclass(frozen=True, eq=False)
class Rows:
    """Read-only columns, for some pictures in turn."""

    columns: Mapping[str, NDArray[Any]]
    """What `Matcher.describe` gave."""
    starts: Ints
    """Picture p has the rows starts[p] to starts[p + 1]."""
    sizes: Ints
    """By picture, its width and height as `Matcher.describe` had them."""

    def __post_init__(self) -> None:
        for array in (self.starts, self.sizes, *self.columns.values()):
            array.flags.writeable = False

    @cached_property
    def pictures(self) -> NDArray[np.int32]:
        """By row, its picture."""
        pictures = np.repeat(np.arange(len(self.sizes), dtype=np.int32), np.diff(self.starts))
        pictures.flags.writeable = False
        return pictures

    @classmethod
    def of(cls, described: Sequence[Arrays], sizes: Ints) -> "Rows":
        """Return the rows of pictures, given each one's own columns."""
        filled = [columns for columns in described if columns]
        counts = [len(next(iter(columns.values()), ())) for columns in described]
        names = filled[0] if filled else ()
        columns = {name: np.concatenate([each[name] for each in filled]) for name in names}
        return cls(columns, np.cumsum([0, *counts], dtype=np.int64), np.array(sizes, np.int64))


class RowBundle(Mapped):
    """Columns end to end in one mapped file. Its `layout` gives each one's type and place."""

    kind = "rows"

    def rows(self) -> Rows:
        """Return all the rows, checked."""
        starts = self._starts
        return Rows(self._columns(0, starts[-1], 1), starts, self._array("sizes"))

    def described(self, pictures: Sequence[int]) -> list[Arrays | None]:
        sizes, held = self._array("sizes"), self.held
        return [self._own(at) | {SHOWN: sizes[at]} if held[at] else None for at in pictures]

    def _own(self, picture: int) -> Arrays:
        return self._columns(*self._starts[picture : picture + 2])

    @property
    def _starts(self) -> Ints:
        return np.asarray(self._array("starts"))

    @cached_property
    def _layout(self) -> Layout:
        return dict(sorted(json.loads(self._array("layout").tobytes()).items()))

    @cached_property
    def _places(self) -> tuple[Ints, Ints]:
        """By column, as (columns, 1): its first byte, and the bytes in a row."""
        places = [
            (4 * word, np.dtype(dtype).itemsize * math.prod(shape))
            for dtype, shape, word in self._layout.values()
        ]
        origins, widths = np.array(places, np.int64).reshape(-1, 2).T[..., np.newaxis]
        return origins, widths

    def _bytes(
        self, starts: Ints, stops: Ints, planes: int | None = None
    ) -> tuple[Bytes, Ints, Ints]:
        """Return the file with these ranges of rows checked, and their (columns, ranges) bytes."""
        origins, widths = self._places
        firsts, lasts = origins + widths * starts, origins + widths * stops
        words = self.words(firsts.ravel() // 4, (lasts.ravel() + 3) // 4, planes)
        return words[0].view(np.uint8), firsts, lasts

    def _columns(self, start: int, stop: int, planes: int | None = None) -> Arrays:
        data, firsts, lasts = self._bytes(np.array([start]), np.array([stop]), planes)
        return _typed(self._layout, stop - start, data, firsts.ravel(), lasts.ravel())

    @classmethod
    def gather(cls, parts: Sequence[tuple["RowBundle", Ints]]) -> Rows:
        """Return a copy of the rows of some pictures of several bundles, in that order."""
        from lookalike.store.packing import copy_ranges

        sizes = np.concatenate([bundle._array("sizes")[some] for bundle, some in parts])
        filled = [(bundle, some) for bundle, some in parts if bundle._layout]
        if not filled:
            return Rows.of([{}] * len(sizes), sizes)
        spans = [(bundle._starts[some], bundle._starts[some + 1]) for bundle, some in parts]
        ends = np.cumsum(np.concatenate([stops - starts for starts, stops in spans]))
        layout, lengths = filled[0][0]._layout, filled[0][0]._places[1][:, 0] * ends[-1]
        padded = lengths + -lengths % _ALIGNMENT
        origins, data = np.cumsum(padded) - padded, np.empty(padded.sum(), np.uint8)
        filled_to = origins.copy()
        for (bundle, _), span in zip(parts, spans, strict=True):
            if bundle._layout:
                copy_ranges(*bundle._bytes(*span), data, filled_to)
        return Rows(_typed(layout, ends[-1], data, origins, filled_to), np.append(0, ends), sizes)

    @classmethod
    def write(
        cls, folder: Path, headers: Sequence[Header], described: Sequence[Arrays | None]
    ) -> str:
        own = [dict(each or {}) for each in described]
        sizes = [each.pop(SHOWN, header.size) for each, header in zip(own, headers, strict=True)]
        rows = Rows.of(own, np.array(sizes, np.int64))
        layout, runs, word = {}, [np.empty((1, 0), np.uint32)], 0
        for name, column in rows.columns.items():
            layout[name] = column.dtype.str, column.shape[1:], word
            data = column.tobytes() + bytes(-column.nbytes % _ALIGNMENT)
            runs.append(np.frombuffer(data, np.uint32)[np.newaxis])
            word += len(data) // 4
        text = np.frombuffer(json.dumps(layout).encode(), np.uint8)
        held = [int(each is not None) for each in described]
        return cls._store(
            folder,
            headers,
            held,
            runs,
            {"layout": text, "starts": rows.starts, "sizes": rows.sizes},
        )


def _typed(layout: Layout, rows: int, data: Bytes, firsts: Ints, lasts: Ints) -> Arrays:
    return {
        name: data[first:last].view(dtype).reshape(rows, *shape)
        for (name, (dtype, shape, _)), first, last in zip(
            layout.items(), firsts, lasts, strict=True
        )
    }
