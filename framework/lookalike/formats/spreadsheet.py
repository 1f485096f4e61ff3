"""Read a CSV table as a spreadsheet saves it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.pictures.listing import plain_cause

_DECIMAL_MARKS = {",": ".", ";": ",", "\t": ""}
_THOUSANDS = re.compile(r"(?<=\d)([\s'\u2019](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))")


class Row(NamedTuple):
    """One row below the header."""

    line: int
    """Where it starts in the file, counted from 1."""
    cells: dict[str, str]
    """Trimmed text by lower-case column name. Cells that the row lacks are empty."""
    problem: str | None
    """Why the cells cannot be trusted, if they do not line up with the header."""
    decimal_mark: str
    """The one that goes with the file's delimiter. Tabs go with either, so they give none."""

    def number(self, column: str) -> float:
        """Return a cell as a number of pixels, with a decimal point or comma."""
        text = self.cells[column]
        doubtful = re.fullmatch(r"([1-9]\d?)([.,])(\d{3})", text)
        if doubtful and doubtful[2] != self.decimal_mark:
            whole, mark, part = doubtful.groups()
            raise LookalikeError(
                f"{column} is {text!r}, which can be read two ways; "
                f"write {whole}{part} or {whole}{mark}{part}0"
            )
        try:
            value = float(_THOUSANDS.sub("", text).replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise LookalikeError(f"{column} is {repr(text) if text else 'empty'}, not a number")
        return value


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Return the `required` and `optional` columns of the rows that hold anything.

    The header is the first row that names every required column, in any letter case, separated
    by commas, semicolons or tabs. Anything above it is a title.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise LookalikeError(f"Cannot read {path}: {plain_cause(error)}. Check the path.") from None
    except UnicodeError:
        raise LookalikeError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    for delimiter, decimal_mark in _DECIMAL_MARKS.items():
        rows = _rows(text, delimiter)
        for _, cells in rows:
            header = [cell.lower() for cell in cells or ()]
            if set(required) <= set(header):
                wanted = [*required, *optional]
                if twice := [name for name in wanted if header.count(name) > 1]:
                    raise LookalikeError(f"{path} has two columns named {twice[0]}. Rename one.")
                return [
                    Row(line, *_by_column(cells, header, wanted), decimal_mark)
                    for line, cells in rows
                    if cells is None or [cell.lower() for cell in cells] != header
                ]
    raise LookalikeError(f"{path} has no header row. Add one that names {','.join(required)}.")


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """Yield each row that holds anything, with its line. A row with a stray quote is None."""
    lines = io.StringIO(text).readlines()
    start = 0
    while start < len(lines):
        rest = (lines[n].rstrip(" \n") + "\n" for n in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:  # an open quote would swallow the rows below, so go on from the next
            start += 1
            yield start, None
            continue
        if any(cells):
            yield start + 1, cells
        start += reader.line_num


def _by_column(
    cells: list[str] | None, header: list[str], wanted: list[str]
) -> tuple[dict[str, str], str | None]:
    named = dict(zip(header, cells or (), strict=False))
    problem = None
    if cells is None:
        problem = "a quotation mark is unmatched"
    elif any(cells[len(header) :]):
        problem = "it has more cells than the header; put quotes round a value that holds a comma"
    return {name: named.get(name, "") for name in wanted}, problem
