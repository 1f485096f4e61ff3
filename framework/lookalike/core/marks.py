"""Hits that a user has judged: what they teach a query, and which of them are to be kept."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from lookalike.core.boxes import overlaps
from lookalike.core.hits import Hit, Hits
from lookalike.core.queries import Query

_SAME = 0.5
"""Boxes that overlap more are one match, which shifts a little from round to round."""


class Mark(NamedTuple):
    """A hit, and whether it shows what was wanted."""

    hit: Hit
    right: bool


class Marks:
    """The marks of all rounds. A later mark on the same match replaces the earlier."""

    def __init__(self) -> None:
        self._by_picture: dict[tuple[str, str, int], list[Mark]] = defaultdict(list)

    def add(self, marks: Iterable[Mark]) -> None:
        """Take in one round's marks."""
        for mark in marks:
            others = self._by_picture[_picture(mark.hit)]
            others[:] = [*(other for other in others if not _same(other.hit, mark.hit)), mark]

    def teach(self, query: Query) -> Query:
        """Return a query that has learnt from its marks."""
        return query.with_feedback(self._hits(query.name, True), self._hits(query.name, False))

    def without_wrong(self, hits: Hits) -> Hits:
        """Return the hits, less any that were marked wrong and have been found again."""

        def is_wrong(hit: Hit) -> bool:
            marks = self._by_picture.get(_picture(hit), ())
            return any(not mark.right and _same(mark.hit, hit) for mark in marks)

        return Hits((hit for hit in hits if not is_wrong(hit)), hits.queries, hits.notes)

    def right(self, queries: list[str]) -> Hits:
        """Return these queries' hits that were marked right, with the boxes that the user saw."""
        ranked = (sorted(self._hits(name, True), key=lambda hit: -hit.score) for name in queries)
        return Hits((hit for hits in ranked for hit in hits), queries)

    def _hits(self, query: str, right: bool) -> list[Hit]:
        marks = (mark for marks in self._by_picture.values() for mark in marks)
        return [mark.hit for mark in marks if (mark.hit.query, mark.right) == (query, right)]


def _picture(hit: Hit) -> tuple[str, str, int]:
    return hit.query, hit.image, hit.page


def _same(first: Hit, second: Hit) -> bool:
    return bool(overlaps(first.box, second.box)[0, 0] > _SAME)
