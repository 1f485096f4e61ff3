"""Read results that a user has marked right and wrong in a spreadsheet."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit, Point
from lookalike.core.marks import Mark
from lookalike.core.masks import Mask
from lookalike.core.queries import Example
from lookalike.formats.queries import find_file
from lookalike.formats.spreadsheet import Row, read_table
from lookalike.output.names import composed, spreadsheet_text
from lookalike.pictures.identity import Locator, content_of, holds
from lookalike.pictures.reader import open_pages

_MARKS = dict.fromkeys(("right", "yes", "y", "true", "1"), True)
_MARKS |= dict.fromkeys(("wrong", "no", "n", "false", "0"), False)
_OPTIONAL = (
    "score",
    "page",
    "path",
    "mirrored",
    "angle",
    "verified",
    "corners",
    "content",
    "by_hand",
    "mask",
)


class _AbsentError(LookalikeError):
    """No file has the content that a row names."""


def read_marks(
    path: Path, queries: Mapping[str, str], folders: Folders, absent: set[str] | None = None
) -> list[Mark]:
    """Return the marks in a results CSV that has a further column, `mark`.

    queries : each query's name, by any name that the file may know it by
    folders : the collection's, whose names the `image` column has
    absent : if given, gains the name of each file that has gone or changed, whose marks are skipped
    """
    reader, marks = _MarkReader(queries, folders), []
    for row in read_table(path, ("query", "image", *Box._fields, "mark"), _OPTIONAL):
        try:
            if row.problem:  # it may hide a mark
                raise LookalikeError(row.problem)
            if row.cells["mark"]:
                marks.append(reader.mark(row))
        except LookalikeError as error:
            if isinstance(error, _AbsentError) and absent is not None:
                absent.add(row.cells["image"])
                continue
            raise LookalikeError(
                f"{path.name}, line {row.line}: {str(error).rstrip('.')}."
            ) from None
    if not (marks or absent):
        raise LookalikeError(f"{path} has no marks. Write right or wrong in its `mark` column.")
    return marks


class _MarkReader:
    def __init__(self, queries: Mapping[str, str], folders: Folders) -> None:
        self._folders, self._locator, self._measured = folders, Locator(folders), cache(_measured)
        # A spreadsheet may keep the guard before a name, or drop it.
        spellings = [
            *queries.items(),
            *((spreadsheet_text(known, ""), name) for known, name in queries.items()),
            *((spreadsheet_text(known, "'"), name) for known, name in queries.items()),
        ]
        self._names = {composed(spelling).strip(): name for spelling, name in spellings}

    def mark(self, row: Row) -> Mark:
        cells = row.cells
        right = _flag(row, "mark", "right, wrong or empty")
        if (query := self._names.get(composed(cells["query"]))) is None:
            raise LookalikeError(f"this search has no query named {cells['query']!r}")
        path, page = self._file(row), row.page()
        size, content = self._measured(path, page)
        box = Example(path, [row.number(side) for side in Box._fields]).box_within(*size)
        name = self._folders.name_of(path)
        score = 0.0
        with suppress(LookalikeError):  # nothing is learnt from it, so a mangled one stops nothing
            score = row.number("score", small=True)
        hit = Hit(
            query,
            name or path.as_posix(),
            box,
            score,
            path,
            size,
            page,
            mirrored=_flag(row, "mirrored"),
            angle=row.number("angle", small=True) if cells["angle"] else 0.0,
            content=content,
            folders=self._folders if name else None,
            verified=_flag(row, "verified"),
            corners=_corners(cells["corners"], box),
            mask=_mask(cells["mask"], box),
        )
        return Mark(hit, right, by_hand=_flag(row, "by_hand"))

    def _file(self, row: Row) -> Path:
        """Return where the file that was marked is now."""
        name, content = row.cells["image"], row.cells["content"].lower()
        if not re.fullmatch(r"([0-9a-f]{32}-\d+)?", content):
            raise LookalikeError(f"content is {content!r}, not as it was written. Empty the cell")
        # A space at the start of `image` is trimmed, but shows within `path`.
        tail = "/".join(row.cells["path"].split("/")[-1 - name.count("/") :])
        name = tail if tail.strip() == name else name
        try:
            path = find_file(name, self._folders)
        except LookalikeError as error:
            if not holds(path := self._locator.find(self._folders / name, content), content):
                raise (_AbsentError if content else LookalikeError)(str(error)) from None
        if content and not holds(path := self._locator.find(path, content), content):
            raise _AbsentError(
                f"{name} has changed since it was searched, and no other file is as it was. To"
                " mark it as it is now, empty its `content` cell"
            )
        return path


def _measured(path: Path, page: int) -> tuple[tuple[int, int], str]:
    with open_pages(path) as pages, path.open("rb") as file:
        return pages.size(page), content_of(file)


def _flag(row: Row, column: str, choices: str = "true or false") -> bool:
    value = _MARKS.get(row.cells[column].lower() or "no")
    if value is None:
        raise LookalikeError(f"{column} is {row.cells[column]!r}, not {choices}")
    return value


def _mask(text: str, box: Box) -> Mask | None:
    """Return the mask in a cell, or none if the user has moved the box off it."""
    if not text:
        return None
    try:
        pieces = json.loads(text)
        mask = Mask.of(box, pieces)
    except (ValueError, TypeError, KeyError):
        raise LookalikeError("mask is not as it was written. Empty the cell") from None
    return mask if json.loads(json.dumps(mask.pieces)) == pieces else None


def _corners(text: str, box: Box) -> tuple[Point, ...]:
    """Return the corners in a cell, or none if the user has moved the box out of them."""
    numbers = np.array(re.findall(r"-?\d+(?:\.\d+)?", text), float)
    if len(numbers) != 8:
        return ()
    points = numbers.reshape(4, 2)
    around = np.concatenate([box[:2] - points.min(axis=0), points.max(axis=0) - box.corners[2:]])
    return tuple(map(tuple, points.tolist())) if around.min() >= -1 else ()
