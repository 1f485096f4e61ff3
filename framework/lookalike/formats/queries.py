"""Read a table of queries."""

import os
import unicodedata
from pathlib import Path
from typing import NamedTuple

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.core.folders import Folders
from lookalike.core.queries import Example, Query
from lookalike.formats.spreadsheet import Row, read_table
from lookalike.output.names import composed, spreadsheet_text, unescaped

_KINDS = {"": True, "positive": True, "negative": False}


class QueryRow(NamedTuple):
    """One box, or words. Rows that share a name are one query."""

    name: str
    image: Path | None
    box: Box | None
    """None is the whole picture."""
    page: int
    positive: bool
    line: int
    text: str = ""


class QueriesFile(NamedTuple):
    """The usable rows in the file's order, and a line of text on each of the others."""

    rows: list[QueryRow]
    problems: list[str]

    def queries(self) -> list[Query]:
        """Return a query for each name, in the file's order."""
        examples: dict[str, tuple[list[Example], list[Example]]] = {}
        texts = {row.name: row.text for row in self.rows if row.text}
        for row in self.rows:
            wanted, unwanted = examples.setdefault(row.name, ([], []))
            if row.image:
                (wanted if row.positive else unwanted).append(Example(row.image, row.box, row.page))
        return [Query(*both, name, text=texts.get(name, "")) for name, both in examples.items()]


def read_queries(path: Path | str) -> QueriesFile:
    """Return the rows of a CSV file with the columns query,image,x,y,width,height[,page][,kind].

    Every row returned names a file that exists, and belongs to a query that has a positive box.
    A column `text` gives words, in a row that may leave out its image, or a file that has none.

    >>> [query.name for query in read_queries("objects/queries.csv").queries()]
    ['face']
    """
    path = Path(path)
    # All six are required, so that a misspelt box column never means "the whole picture".
    table = read_table(
        path, ("query", "image", *Box._fields), ("page", "kind", "text"), ("query", "text")
    )
    if not table:
        raise LookalikeError(f"{path} has no rows below its header. Add a row for each query.")
    rows, problems, spellings = [], {}, dict[str, str]()
    texts = dict[str, str]()
    for row in table:
        try:
            read = _query_row(row, path.parent)
            name = spellings.setdefault(composed(read.name), read.name)
            if read.text and texts.setdefault(name, read.text) != read.text:
                raise LookalikeError(f"query {name!r} already has the text {texts[name]!r}")
            rows.append(read._replace(name=name))
        except LookalikeError as error:
            problems[row.line] = str(error).rstrip(".")
    wanted = {row.name for row in rows if row.positive}
    for name, *_, line, _ in rows:
        if name not in wanted:
            problems[line] = f"query {name!r} has no usable positive box"
    return QueriesFile(
        [row for row in rows if row.name in wanted],
        [f"{path.name}, line {line}: {problem}." for line, problem in sorted(problems.items())],
    )


def _query_row(row: Row, folder: Path) -> QueryRow:
    cells = row.cells
    if row.problem:
        raise LookalikeError(row.problem)
    for column in ("query",) if cells["text"] else ("query", "image"):
        if not cells[column]:
            raise LookalikeError(f"{column} is empty")
    boxed = any(cells[side] for side in Box._fields)
    box = Box.of([row.number(side) for side in Box._fields]) if boxed else None
    page = row.page()
    positive = _KINDS.get(cells["kind"].lower())
    if positive is None:
        raise LookalikeError(f"kind is {cells['kind']!r}, not positive or negative")
    if cells["text"] and not positive:
        raise LookalikeError("text says what is wanted, so it cannot be negative")
    if boxed and not cells["image"]:
        raise LookalikeError("it has a box, and image is empty")
    image = find_file(cells["image"], folder) if cells["image"] else None
    return QueryRow(query_name(cells["query"]), image, box, page, positive, row.line, cells["text"])


def query_name(cell: str) -> str:
    """Return a query's name as typed, or as it was before we wrote it into a table."""
    name = unescaped(cell.removeprefix("'"))
    return name if spreadsheet_text(name, "'") == cell else cell


def find_file(name: str, folder: Path | Folders) -> Path:
    """Return the file meant, as we write its name or with any system's slashes and accents."""
    slashed = name.replace("\\", "/")
    accented = (unicodedata.normalize(form, slashed) for form in ("NFC", "NFD"))
    for spelling in (unescaped(name), name, slashed, *accented):
        if os.path.isfile(folder / spelling):  # noqa: PTH113 (Path.is_file raises on a long name)
            return folder / spelling
    raise LookalikeError(f"no file {str(folder / slashed)!r}; paths are relative to {folder}")
