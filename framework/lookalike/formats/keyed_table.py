"""Read a table that has a row for each file, and any columns."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.formats.spreadsheet import DECIMAL_MARKS, Cells, split_rows
from lookalike.indexing.keys import parts_of, stem_of
from lookalike.output.names import distinct
from lookalike.store.catalogue import Key
from lookalike.store.values import folded

_KEY_NAME = re.compile(r"(?i)(file|image|picture|scan)?[ _-]?(file)?[ _-]?(name|path)?")
_ROWS_SAMPLED = 200
_TITLE_ROWS = 50


class _Shape(NamedTuple):
    """One way to read a file. The greatest is the likeliest."""

    is_named: bool
    """Whether the key's column is called something like 'file'."""
    found: int
    """How many of its cells name a file."""
    width: int
    delimiter: str
    column: int
    header: Cells


class KeyedTable:
    """A file's keys and its other columns. Which is which is told by the files that they name."""

    def __init__(self, path: Path, text: str, stems: set[str], key: str | None) -> None:
        self._text, self._stems = text, stems
        shape = self._shape(path, key)
        start, header, _ = shape.header
        self.key, self.decimal_mark = header[shape.column], DECIMAL_MARKS[shape.delimiter]
        self.lines, self.problems, rows = list[int](), dict[int, str](), []
        for line, cells, stray in self._rows(shape.delimiter, shape.width):
            if line <= start or cells == header:
                continue
            if stray and len(cells) != len(header):
                self.problems[line] = "a quotation mark is unmatched"
            elif any(cells[len(header) :]):
                self.problems[line] = (
                    "it has more cells than the header; put quotes round a value that holds a comma"
                )
            elif not any(cells[shape.column : shape.column + 1]):
                self.problems[line] = f"{self.key} is empty"
            else:
                self.lines.append(line)
                rows.append(cells + [""] * (len(header) - len(cells)))
        names = distinct([" ".join(n.split()) or f"column {at}" for at, n in enumerate(header, 1)])
        self.columns = {
            name: [row[at] for row in rows]
            for at, name in enumerate(names)
            if at != shape.column and (header[at] or any(row[at] for row in rows))
        }
        if not self.columns:
            raise LookalikeError(f"{path} has no column beside {self.key}. Add one, such as date.")
        pages = next((c for n, c in self.columns.items() if n.lower() == "page"), [""] * len(rows))
        self.keys = [Key(row[shape.column], _page(p)) for row, p in zip(rows, pages, strict=True)]
        self._inherit()

    def _inherit(self) -> None:
        """Fill the gaps in a page's row from the row of its whole file."""
        wholes = {key.file: row for row, key in enumerate(self.keys) if not key.page}
        for row, key in enumerate(self.keys):
            if key.page and key.file in wholes:
                for cells in self.columns.values():
                    cells[row] = cells[row] or cells[wholes[key.file]]

    def _names_a_file(self, cell: str) -> bool:
        return stem_of(parts_of(cell)[-1]) in self._stems

    def _rows(self, delimiter: str, width: int = 2) -> Iterator[Cells]:
        return split_rows(self._text, delimiter, partial(self._holds_a_row, delimiter, width))

    def _holds_a_row(self, delimiter: str, width: int, cell: str) -> bool:
        lines = (line.split(delimiter) for line in cell.split("\n")[1:])
        return any(len(parts) >= width and any(map(self._names_a_file, parts)) for parts in lines)

    def _shape(self, path: Path, key: str | None) -> _Shape:
        # The first rows may all be of pictures that are elsewhere.
        for limit in (_ROWS_SAMPLED, None):
            shapes = [shape for mark in DECIMAL_MARKS for shape in self._shapes(mark, key, limit)]
            shapes.sort(reverse=True)
            if shapes and (shapes[0].is_named or limit is None or shapes[0].found > limit / 2):
                break
        if not shapes:
            raise LookalikeError(
                f"No column {f'called {key!r} ' if key else ''}in {path} names indexed files below"
                " a header row. Add one, with each file's name or path."
            )
        best, *others = shapes
        if others and not best.is_named and others[0][:4] == best[:4]:
            one, other = (each.header[1][each.column] for each in (others[0], best))
            raise LookalikeError(
                f"Both {one!r} and {other!r} in {path} name files. Choose one with `key=`."
            )
        # Of several such as 'file' and 'path', the first.
        return min((each for each in shapes if each[:4] == best[:4]), key=lambda each: each.column)

    def _shapes(self, delimiter: str, key: str | None, limit: int | None) -> Iterator[_Shape]:
        top, found, firsts = list[Cells](), Counter[int](), dict[int, int]()
        for row in islice(self._rows(delimiter), limit):
            for column, cell in enumerate(row[1]):
                if cell and self._names_a_file(cell):
                    found[column] += 1
                    firsts.setdefault(column, len(top))
            if len(top) < _TITLE_ROWS:
                top.append(row)
        for column, count in found.items():
            # A header may be a file's name too, such as 'scan'.
            above = [row for row in top[: firsts[column] + 1] if any(row[1][column : column + 1])]
            named = [row for row in above if _is_key_name(row[1][column], key)]
            titles = [] if key else [row for row in above if row in top[: firsts[column]]]
            if header := max(named or titles, key=lambda row: _width(row[1]), default=None):
                yield _Shape(bool(named), count, _width(header[1]), delimiter, column, header)


def _is_key_name(cell: str, key: str | None) -> bool:
    if key is not None:
        return folded(cell) == folded(key.strip())
    return cell.lower() != "name" and bool(_KEY_NAME.fullmatch(cell))


def _width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _page(cell: str) -> int:
    number = re.fullmatch(r"(\d{1,9})(?:[.,]0+)?", cell)
    return int(number[1]) if number else 0
