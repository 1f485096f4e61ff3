"""A matcher's rows for the pictures of one segment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Arrays, Ints

WORD = "word"
"""The column that makes rows an inverted file."""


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
    """By picture, its width and height."""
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
        starts = np.cumsum([0, *counts])
        starts.flags.writeable = False
        return cls(columns, pictures, starts, sizes, words is not None)
