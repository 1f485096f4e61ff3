"""The one result type."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

import numpy as np

from lookalike.arrays import Doubles
from lookalike.boxes import Box


@dataclass(frozen=True)
class Hit:
    """One match."""

    query: str
    """The name of the query that found it."""
    image: str
    """The file's path relative to the indexed folder, with forward slashes."""
    box: Box
    """Whole pixels, inside the picture."""
    score: float
    """Higher is more alike."""
    path: Path
    """Where the file is."""
    size: tuple[int, int]
    """The width and height of the upright picture."""
    page: int = 1
    """Counted from 1."""
    mirrored: bool = False
    """Whether it matches the query's mirror image."""
    angle: float = 0.0
    """Degrees anticlockwise by which the query was turned to match."""
    duplicates: tuple[str, ...] = ()
    """Other files with the same content, named like `image`."""


class Hits(Sequence[Hit]):
    """The matches of one or more queries: query by query, best first."""

    def __init__(
        self, hits: Iterable[Hit] = (), queries: Iterable[str] = (), notes: Iterable[str] = ()
    ) -> None:
        self._hits = tuple(hits)
        self.queries = tuple(dict.fromkeys([*queries, *(hit.query for hit in self._hits)]))
        """The queries' names, including those that found nothing."""
        self.notes = tuple(notes)
        """What the user should know, such as that a box is finer than the index resolves."""

    def __len__(self) -> int:
        return len(self._hits)

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> "Hits": ...
    def __getitem__(self, position: int | slice) -> "Hit | Hits":
        if isinstance(position, slice):
            return Hits(self._hits[position], self.queries, self.notes)
        return self._hits[position]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hits) and self._hits == other._hits

    def __repr__(self) -> str:
        return f"Hits({list(self._hits)!r})"

    @property
    def boxes(self) -> Doubles:
        """An (n, 4) array of x, y, width, height."""
        return np.array([hit.box for hit in self._hits], dtype=np.float64).reshape(-1, 4)

    @property
    def scores(self) -> Doubles:
        """An (n,) array."""
        return np.array([hit.score for hit in self._hits], dtype=np.float64)

    def by_query(self) -> dict[str, "Hits"]:
        """Return each query's own hits."""
        groups: dict[str, list[Hit]] = {query: [] for query in self.queries}
        for hit in self._hits:
            groups[hit.query].append(hit)
        return {query: Hits(hits, [query]) for query, hits in groups.items()}
