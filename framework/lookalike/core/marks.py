"""Hits that a user has judged: what they teach a query, and which of them are to be kept."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

from lookalike.core.boxes import Box, overlaps
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Query

SAME_MATCH = 0.5
"""Boxes that overlap more are one match, which shifts a little from round to round."""


class Mark(NamedTuple):
    """A hit, and whether it shows what was wanted."""

    hit: Hit
    right: bool
    origin: Box | None = None
    """Where the match was found, if its box has since been corrected."""
    by_hand: bool = False
    """Whether its box was drawn or imported, and not proposed by a search."""


class Marks:
    """The marks of all rounds. A later mark on the same match replaces the earlier."""

    def __init__(self) -> None:
        self._by_query: dict[str, dict[tuple[str, int], list[Mark]]] = defaultdict(dict)

    def add(self, marks: Iterable[Mark]) -> None:
        """Take in one round's marks."""
        for mark in marks:
            others = self._by_query[mark.hit.query].setdefault(picture_of(mark.hit), [])
            for other in marks_on(mark.hit, others):
                if other.hit.image == mark.hit.image:
                    others.remove(other)
            others.append(mark)

    def teach(self, query: Query) -> Query:
        """Return a query that has learnt from its marks."""
        return query.with_feedback(self._hits(query.name, True), self._hits(query.name, False))

    def without_wrong(self, hits: Hits) -> Hits:
        """Return the hits, less any that were marked wrong and have been found again."""

        def is_wrong(hit: Hit) -> bool:
            marks = marks_on(hit, self._by_query[hit.query].get(picture_of(hit), []))
            own = [mark for mark in marks if mark.hit.image == hit.image]
            return any(not mark.right for mark in own or marks)  # or those of a copy, or a new name

        return hits.with_hits(hit for hit in hits if not is_wrong(hit))

    def right(self, queries: list[str]) -> Hits:
        """Return these queries' hits that were marked right, with the boxes that the user saw."""
        ranked = (sorted(self._hits(name, True), key=lambda hit: -hit.score) for name in queries)
        return Hits((hit for hits in ranked for hit in hits), queries)

    def _hits(self, query: str, right: bool) -> list[Hit]:
        pictures = self._by_query[query].values()
        return [mark.hit for marks in pictures for mark in marks if mark.right == right]


def picture_of(hit: Hit) -> tuple[str, int]:
    """Return what a hit's picture is known by, whatever its file is called."""
    return hit.content or hit.image, hit.page


def marks_on(hit: Hit, marks: list[Mark]) -> list[Mark]:
    """Return those of a picture's marks that are on the same match as the hit."""
    if not marks:
        return []
    boxes = [(mark.hit.box, mark.origin or mark.hit.box) for mark in marks]
    return list(compress(marks, overlaps(hit.box, boxes).reshape(-1, 2).max(axis=1) > SAME_MATCH))
