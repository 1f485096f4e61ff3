"""Read results that a user has marked right and wrong in a spreadsheet."""

from collections.abc import Sequence
from pathlib import Path

from lookalike.boxes import Box
from lookalike.errors import LookalikeError
from lookalike.export.names import spreadsheet_text
from lookalike.queries_file import find_file
from lookalike.search.query import Example, Query
from lookalike.spreadsheet import Row, read_table

_MARKS = dict.fromkeys(("right", "yes", "y", "true", "1"), True)
_MARKS |= dict.fromkeys(("wrong", "no", "n", "false", "0"), False)


def apply_feedback(path: Path, queries: Sequence[Query], folder: Path) -> list[Query]:
    """Return the queries, taught by a results CSV that has a further column, `mark`.

    folder : the indexed folder, to which the `image` column is relative
    """
    rows = read_table(path, ("query", "image", *Box._fields, "mark"), ("page", "mirrored", "angle"))
    # Results guard a name that looks like a formula, and a spreadsheet may keep or drop the guard.
    places = {
        name: place
        for place, query in enumerate(queries)
        for name in (spreadsheet_text(query.name, "'"), query.name)
    }
    taught = list(queries)
    marked = [row for row in rows if row.cells["mark"]]
    for row in marked:
        try:
            right, place = _MARKS.get(row.cells["mark"].lower()), places.get(row.cells["query"])
            if row.problem:
                raise LookalikeError(row.problem)
            if right is None:
                raise LookalikeError(f"mark is {row.cells['mark']!r}, not right, wrong or empty")
            if place is None:
                raise LookalikeError(f"this search has no query named {row.cells['query']!r}")
            example = [_example(row, folder)]
        except LookalikeError as error:
            raise LookalikeError(
                f"{path.name}, line {row.line}: {str(error).rstrip('.')}."
            ) from None
        taught[place] = taught[place].with_feedback(*((example, ()) if right else ((), example)))
    if not marked:
        raise LookalikeError(f"{path} has no marks. Write right or wrong in its `mark` column.")
    return taught


def _example(row: Row, folder: Path) -> Example:
    box = Box.of([row.number(side) for side in Box._fields])
    page, angle = (row.number(key) if row.cells[key] else None for key in ("page", "angle"))
    mirrored = row.cells["mirrored"].lower()
    if mirrored and mirrored not in _MARKS:
        raise LookalikeError(f"mirrored is {row.cells['mirrored']!r}, not true or false")
    image = find_file(row.cells["image"], folder)
    return Example.facing(image, box, int(page or 1), _MARKS.get(mirrored, False), angle or 0)
