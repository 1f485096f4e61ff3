"""Read results that a user has marked right and wrong in a spreadsheet."""

import re
from collections.abc import Mapping
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit
from lookalike.core.marks import Mark
from lookalike.core.queries import Example
from lookalike.formats.queries import find_file
from lookalike.formats.spreadsheet import Row, read_table
from lookalike.output.names import spreadsheet_text
from lookalike.pictures.reader import open_pages

_MARKS = dict.fromkeys(("right", "yes", "y", "true", "1"), True)
_MARKS |= dict.fromkeys(("wrong", "no", "n", "false", "0"), False)


def read_marks(path: Path, queries: Mapping[str, str], folder: Path) -> list[Mark]:
    """Return the marks in a results CSV that has a further column, `mark`.

    queries : each query's name, by any name that the file may know it by
    folder : the indexed folder, to which the `image` column is relative
    """
    optional = "score", "page", "mirrored", "angle"
    rows = read_table(path, ("query", "image", *Box._fields, "mark"), optional)
    # Results guard a name that looks like a formula, and a spreadsheet may keep or drop the guard.
    names = {spreadsheet_text(known, "'"): name for known, name in queries.items()} | dict(queries)
    marks = []
    for row in rows:
        try:
            if row.cells["mark"]:
                marks.append(_mark(row, names, folder))
        except LookalikeError as error:
            raise LookalikeError(
                f"{path.name}, line {row.line}: {str(error).rstrip('.')}."
            ) from None
    if not marks:
        raise LookalikeError(f"{path} has no marks. Write right or wrong in its `mark` column.")
    return marks


def _mark(row: Row, names: Mapping[str, str], folder: Path) -> Mark:
    cells = row.cells
    right, mirrored = (_MARKS.get(cells[key].lower() or "no") for key in ("mark", "mirrored"))
    if row.problem:
        raise LookalikeError(row.problem)
    if right is None:
        raise LookalikeError(f"mark is {cells['mark']!r}, not right, wrong or empty")
    if mirrored is None:
        raise LookalikeError(f"mirrored is {cells['mirrored']!r}, not true or false")
    if cells["query"] not in names:
        raise LookalikeError(f"this search has no query named {cells['query']!r}")
    path, page = find_file(cells["image"], folder), int(row.number("page")) if cells["page"] else 1
    with open_pages(path) as pages:
        size = pages.size(page)
    box = Example(path, [row.number(side) for side in Box._fields]).box_within(*size)
    image = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    # Nothing is learnt from a score, so one that a spreadsheet has mangled stops nothing.
    plain = re.fullmatch(r"-?\d+([.,]\d+)?", cells["score"])
    score = float(cells["score"].replace(",", ".")) if plain else 0.0
    angle = row.number("angle") if cells["angle"] else 0.0
    hit = Hit(names[cells["query"]], image, box, score, path, size, page, mirrored, angle)
    return Mark(hit, right)
