"""The rules of labelling, within one transaction. A hit's `query` is its label."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from lookalike.core.boxes import Box, overlaps
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit
from lookalike.core.marks import Mark, marks_on, picture_of
from lookalike.core.masks import Mask
from lookalike.core.queries import SMALLEST_BOX
from lookalike.interfaces.plugin import suggest
from lookalike.labels.database import Kind, Row, Transaction
from lookalike.output.names import composed, printable
from lookalike.search.hits import whole_pixels
from lookalike.search.snapping import ONE_OBJECT

PictureKey = tuple[str, int]
"""A `Hit.content` and a page."""

MOST_LESSONS = 100
"""Boxes of each kind that a round learns from."""
_LONGEST_NAME = 200


class Tally(NamedTuple):
    """How much one label has."""

    boxes: int
    pictures: int
    wrong: int


def is_unnamed(label: str) -> bool:
    """Whether a label was made for marks that were given none."""
    return bool(re.fullmatch(r"unnamed \d+", label))


def label_name(text: str) -> str:
    """Return one spelling for names that look alike."""
    name = printable(" ".join(composed(text).split()))
    if not 0 < len(name) <= _LONGEST_NAME:
        raise LookalikeError(f"A label has 1 to {_LONGEST_NAME} characters; got {text[:40]!r}.")
    return name


class Annotations:
    """Marks, complete pictures and queries. Files have the names that they had when marked."""

    def __init__(self, transaction: Transaction, folders: Folders) -> None:
        self.transaction, self.folders = transaction, folders

    def tallies(self) -> dict[str, Tally]:
        """Return the labels, by name."""
        rows = self.transaction.sql(
            "SELECT label, sum(kind = 'right'),"
            " count(DISTINCT CASE kind WHEN 'right' THEN content || ' ' || page END),"
            " sum(kind = 'wrong') FROM rows WHERE kind IN ('right', 'wrong')"
            " GROUP BY label ORDER BY label"
        )
        return {label: Tally(*counts) for label, *counts in rows}

    def classes(self) -> list[str]:
        """Return the labels that have a box."""
        return [label for label, tally in self.tallies().items() if tally.boxes]

    def known(self, label: str) -> str:
        """Return a label's name as it is stored, or say that there is none."""
        if (name := label_name(label)) not in (names := self.tallies()):
            advice = suggest(name, names) or " `lookalike labels list` names them."
            raise LookalikeError(f"There is no label {name!r}.{advice}")
        return name

    def unused_name(self) -> str:
        """Return a label for marks that are given none."""
        taken = {label for (label,) in self.transaction.sql("SELECT DISTINCT label FROM rows")}
        return next(name for n in count(1) if (name := f"unnamed {n}") not in taken)

    def marks(self, label: str | None = None, picture: PictureKey | None = None) -> list[Mark]:
        """Return the marks, or those of one label or picture, oldest first."""
        content, page = picture or (None, None)
        rows = self.transaction.rows("right", "wrong", label=label, content=content, page=page)
        return list(map(self._mark, rows))

    def hits(self, kind: Kind, label: str | None = None) -> list[Hit]:
        """Return the rows of one kind, oldest first."""
        return [self._mark(row).hit for row in self.transaction.rows(kind, label=label)]

    def rivals(self, hit: Hit) -> list[str]:
        """Return the other labels that the object in a box has."""
        content, page = picture_of(hit)
        rows = self.transaction.rows("right", content=content, page=page)
        others = [Mark(self._mark(row).hit, True) for row in rows if row.label != hit.query]
        return sorted({mark.hit.query for mark in marks_on(hit, others)})

    def checked(self) -> dict[PictureKey, set[str]]:
        """Return, for each picture that was marked complete, the labels that there were then."""
        labels = defaultdict(set)
        for row in self.transaction.rows("complete"):
            labels[row.content, row.page].add(row.label)
        return dict(labels)

    def lessons(self, label: str) -> tuple[list[Hit], list[Hit]]:
        """Return the newest boxes to learn from, and the newest to learn against.

        Those are wrong matches and other labels' boxes. An unnamed label may be any other.
        """
        right, wrong = (_describable(self.hits(kind, label)) for kind in ("right", "wrong"))
        others, room = list[Hit](), MOST_LESSONS - min(len(wrong), MOST_LESSONS // 2)
        for row in [] if is_unnamed(label) else reversed(self.transaction.rows("right")):
            if len(others) < room and row.label != label and not is_unnamed(row.label):
                hit = self._mark(row).hit
                others += [] if label in self.rivals(hit) else _describable([hit])
        return right[-MOST_LESSONS:], [*wrong, *others][-MOST_LESSONS:]

    def mark(self, marks: Iterable[Mark]) -> None:
        """Judge matches. A mark replaces its label's earlier ones on the same match.

        Accepting a match again does not spoil a box that has since been corrected or snapped.
        """
        for mark in marks:
            earlier = self._on(mark.hit)
            if mark.right and not _is_exact(mark) and any(map(_is_exact, earlier)):
                continue
            self.remove(earlier)
            self.transaction.add(_mark_row(mark))

    def draw(self, marks: Iterable[Mark]) -> None:
        """Add boxes that were placed by hand."""
        self.add(mark._replace(by_hand=True) for mark in marks)

    def add(self, marks: Iterable[Mark]) -> None:
        """Add exact boxes. They replace no box but their equal, since objects may overlap."""
        for mark in marks:
            others = self._on(mark.hit)
            self.remove(other for other in others if mark.right and not other.right)
            if not (mark.right and any(_supersedes(other, mark) for other in others)):
                self.transaction.add(_mark_row(mark))

    def correct(self, mark: Mark, snapped: Hit) -> bool:
        """Give a mark a hit's box and mask. Return False if it has changed since it was read."""
        if rows := self._correction(mark, snapped):
            self.transaction.remove(rows[:1])
            self.transaction.add(rows[1])
        return bool(rows)

    def amend(self, mark: Mark, snapped: Hit) -> bool:
        """As `correct`, but as if the mark had always been so: it is undone with the mark."""
        if rows := self._correction(mark, snapped):
            self.transaction.amend(*rows)
        return bool(rows)

    def _correction(self, mark: Mark, snapped: Hit) -> tuple[Row, Row] | None:
        """Return a mark's row and its next. It may not move onto another mark's object."""
        hit, (content, page) = mark.hit, picture_of(mark.hit)
        rows = self.transaction.rows("right", label=hit.query, content=content, page=page)
        saved = {Box(*json.loads(row.box)): row for row in rows}
        others = [box for box in saved if hit.box not in (box, snapped.box)]
        if hit.box not in saved or (overlaps(snapped.box, others) > ONE_OBJECT).any():
            return None
        now = self._mark(saved[hit.box])
        new = replace(now.hit, box=snapped.box, corners=snapped.corners, mask=snapped.mask)
        origin = now.origin or (None if new.box == hit.box else hit.box)
        return saved[hit.box], _mark_row(now._replace(hit=new, origin=origin))

    def remove(self, marks: Iterable[Mark]) -> None:
        """Remove these very marks."""
        self.transaction.remove(map(_mark_row, marks))

    def complete(self, picture: Hit, labels: Collection[str]) -> None:
        """Record that every object of these labels has its box in a hit's picture."""
        whole = Hit("", picture.image, Box(0, 0, *picture.size), 0, picture.path, picture.size)
        for label in labels:
            hit = replace(whole, query=label, page=picture.page, content=picture.content)
            self.transaction.add(_row("complete", hit))

    def reopen(self, picture: PictureKey) -> None:
        """Record that a picture is not complete."""
        content, page = picture
        self.transaction.remove(self.transaction.rows("complete", content=content, page=page))

    def set_query(self, query: Hit, data: bytes | None = None) -> None:
        """Record what a label was last searched with. `data` is a file from elsewhere."""
        row = _row("query", query)
        self.transaction.remove(self.transaction.rows("query", label=row.label))
        self.transaction.add(row)
        if data:
            self.transaction.keep_file(query.content, query.image, data)

    def files(self) -> list[tuple[str, str]]:
        """Return the content and name of each query's picture that is kept."""
        return self.transaction.sql("SELECT content, name FROM files").fetchall()

    def file(self, content: str) -> bytes | None:
        """Return a query's picture, if it is kept."""
        found = self.transaction.sql("SELECT data FROM files WHERE content = ?", (content,))
        return next((data for (data,) in found), None)

    def rename(self, label: str, name: str) -> None:
        """Rename a label. If the name is taken, its marks join that label's."""
        label, name = self.known(label), label_name(name)
        if name == label:
            return
        marks, rows = self.marks(label), self.transaction.rows("complete", "query", label=label)
        is_new = name not in self.tallies()
        self.delete(label)
        renamed = [mark._replace(hit=replace(mark.hit, query=name)) for mark in marks]
        if is_new:
            self.delete(name)
            for row in (*map(_mark_row, renamed), *(row._replace(label=name) for row in rows)):
                self.transaction.add(row)
        else:  # its own boxes stay, as they may have been corrected
            self.add([new for new in renamed if not any(m.right for m in self._on(new.hit))])

    def delete(self, label: str) -> None:
        """Remove all that a label has."""
        kinds: tuple[Kind, ...] = "right", "wrong", "complete", "query"
        self.transaction.remove(self.transaction.rows(*kinds, label=label))

    def _on(self, hit: Hit) -> list[Mark]:
        return marks_on(hit, self.marks(label_name(hit.query), picture_of(hit)))

    def _mark(self, row: Row) -> Mark:
        facts = json.loads(row.facts)
        box, origin = Box(*json.loads(row.box)), facts.pop("origin")
        by_hand, pieces = facts.pop("by_hand", False), facts.pop("mask", None)
        facts |= {"size": tuple(facts["size"]), "corners": tuple(map(tuple, facts["corners"]))}
        mask = pieces and Mask(box, tuple(tuple(tuple(map(tuple, r)) for r in p) for p in pieces))
        where = {"path": self.folders / facts["image"], "page": row.page, "content": row.content}
        hit = Hit(
            row.label,
            box=box,
            mask=mask,
            folders=self.folders,
            **where,
            **facts,
        )
        return Mark(hit, row.kind != "wrong", origin and Box(*origin), by_hand)


def _is_exact(mark: Mark) -> bool:
    return mark.right and bool(mark.by_hand or mark.hit.mask or mark.origin)


def _supersedes(saved: Mark, new: Mark) -> bool:
    """Whether a saved box is a later form of one that is imported again."""
    if saved.hit.box == new.hit.box:
        return bool(saved.hit.mask and not new.hit.mask)
    return saved.right and saved.origin == new.hit.box and not new.origin


def _describable(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if max(hit.box[2:]) >= SMALLEST_BOX]


def _mark_row(mark: Mark) -> Row:
    return _row("right" if mark.right else "wrong", mark.hit, mark.origin, mark.by_hand)


def _row(kind: Kind, hit: Hit, origin: Box | None = None, by_hand: bool = False) -> Row:
    if not hit.content:
        raise LookalikeError(f"The hit in {hit.image} has no `content`. Take it from a search.")
    box = whole_pixels(hit.box, hit.size)
    mask = hit.mask and (hit.mask if box == hit.box else Mask.of(box, hit.mask.pieces))
    facts = {
        "image": hit.image,
        "size": list(map(int, hit.size)),
        "score": float(hit.score),
        "mirrored": bool(hit.mirrored),
        "angle": float(hit.angle),
        "verified": bool(hit.verified),
        "corners": [[float(x), float(y)] for x, y in hit.corners],
        "confidence": None if hit.confidence is None else float(hit.confidence),
        "origin": origin,
        "by_hand": by_hand,
        "mask": mask.pieces if mask and kind == "right" else None,
    }
    return Row(
        label_name(hit.query), hit.content, int(hit.page), json.dumps(box), kind, json.dumps(facts)
    )
