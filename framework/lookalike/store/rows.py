"""A matcher's rows for the pictures of one segment."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays, Ints
from lookalike.core.candidates import groups
from lookalike.store.mapped import Header, Mapped

WORD = "word"
"""The column that makes rows an inverted file."""
SHOWN = "(shown)"
"""Among a picture's own arrays, its width and height in the square pixels that the matcher saw."""
_PICTURES = "(pictures)"  # an inverted file's further column
_ALIGNMENT = 64


@dataclass(frozen=True, eq=False)
class Rows:
    """Read-only columns. They are sorted by word if the matcher gave words, and then by picture."""

    columns: Mapping[str, NDArray[Any]]
    """What `Matcher.describe` gave, but for `word`, which `starts` implies."""
    pictures: NDArray[np.int32]
    """By row, its picture's position in the segment."""
    starts: Ints
    """Word w, or else picture w, has the rows starts[w] to starts[w + 1]. It ends with the last
    word that has any."""
    sizes: Ints
    """By picture, its width and height as `Matcher.describe` had them."""
    inverted: bool

    @classmethod
    def of(cls, described: Sequence[Arrays], sizes: Ints) -> "Rows":
        """Return the rows of pictures, given each one's own columns."""
        filled = [columns for columns in described if columns]
        counts = [len(next(iter(columns.values()), ())) for columns in described]
        pictures = np.repeat(np.arange(len(described), dtype=np.int32), counts)
        names = filled[0] if filled else ()
        columns = {name: np.concatenate([each[name] for each in filled]) for name in names}
        words = columns.pop(WORD, None)
        if words is not None:
            order = np.argsort(words, kind="stable")
            columns = {name: column.take(order, axis=0) for name, column in columns.items()}
            pictures, counts = pictures[order], np.bincount(words).tolist()
        for column in (pictures, *columns.values()):
            column.flags.writeable = False
        starts = np.cumsum([0, *counts], dtype=np.int64)
        starts.flags.writeable = False
        return cls(columns, pictures, starts, sizes, words is not None)


class RowBundle(Mapped):
    """Columns end to end in one mapped file. Its `layout` gives each one's type and place."""

    kind = "rows"

    def rows(self) -> Rows:
        """Return all the rows, checked."""
        starts = self._array("starts")
        columns = self._columns(0, int(starts[-1]), scanning=True)
        sizes = self._array("sizes")
        if inverted := _PICTURES in columns:
            pictures = columns.pop(_PICTURES)
        else:
            pictures = np.repeat(np.arange(len(sizes), dtype=np.int32), np.diff(starts))
            pictures.flags.writeable = False
        return Rows(columns, pictures, starts, sizes, inverted)

    def described(self, pictures: Sequence[int]) -> list[Arrays | None]:
        sizes, held = self._array("sizes"), self.held
        own = zip(pictures, self._split(pictures), strict=True)
        return [columns | {SHOWN: sizes[at]} if held[at] else None for at, columns in own]

    def _split(self, pictures: Sequence[int]) -> list[Arrays]:
        starts = self._array("starts")
        if _PICTURES not in self._layout:
            return [self._columns(*starts[at : at + 2]) for at in pictures]
        rows, own = self.rows(), defaultdict[int, Ints](lambda: np.empty(0, np.int64))
        columns = {**rows.columns, WORD: np.repeat(np.arange(len(starts) - 1), np.diff(starts))}
        own.update(groups(rows.pictures))
        return [{name: column[own[at]] for name, column in columns.items()} for at in pictures]

    @cached_property
    def _layout(self) -> dict[str, tuple[str, list[int], int]]:
        """By column: its type, the shape of a row, and its first word."""
        return dict(json.loads(self._array("layout").tobytes()))

    def _columns(self, start: int, stop: int, *, scanning: bool = False) -> Arrays:
        columns = {}
        for name, (dtype, shape, word) in self._layout.items():
            size = np.dtype(dtype).itemsize * math.prod(shape)
            span = 4 * word + size * np.array([start, stop])
            words = self.words(span[:1] // 4, -(-span[1:] // 4), 1 if scanning else None)
            data = words[0].view(np.uint8)[span[0] : span[1]]
            columns[name] = data.view(dtype).reshape(stop - start, *shape)
        return columns

    @classmethod
    def write(
        cls, folder: Path, headers: Sequence[Header], described: Sequence[Arrays | None]
    ) -> str:
        own = [dict(each or {}) for each in described]
        sizes = [each.pop(SHOWN, header.size) for each, header in zip(own, headers, strict=True)]
        rows = Rows.of(own, np.array(sizes, np.int64))
        columns = {**rows.columns, **({_PICTURES: rows.pictures} if rows.inverted else {})}
        layout, runs, word = {}, [np.empty((1, 0), np.uint32)], 0
        for name, column in columns.items():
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
