"""Read a CSV table as a spreadsheet saves it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lookalike.core.errors import LookalikeError
from lookalike.pictures.listing import plain_cause

DECIMAL_MARKS = {",": ".", ";": ",", "\t": ""}
_THOUSANDS = re.compile(r"(?<=\d)([\s'\u2019](?=\d{3})|,(?=\d{3}\.)|\.(?=\d{3},))")

Cells = tuple[int, list[str], bool]
"""A row's line, its trimmed cells, and whether a quote is astray."""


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

    def page(self) -> int:
        """Return the `page` cell, which is 1 if empty."""
        page = self.number("page") if self.cells["page"] else 1
        if page < 1 or page % 1:
            raise LookalikeError(
                f"page is {self.cells['page']!r}, not a whole number counted from 1"
            )
        return int(page)

    def number(self, column: str, *, small: bool = False) -> float:
        """Return a cell as a number with a decimal point or comma. If `small`, it is below 1000."""
        text = unicodedata.normalize("NFKC", self.cells[column])  # full-width digits and marks
        doubtful = re.fullmatch(r"([1-9]\d?)([.,])(\d{3})", text)
        if doubtful and not small and doubtful[2] != self.decimal_mark:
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


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), instead: Sequence[str] = ()
) -> list[Row]:
    """Return the `required` and `optional` columns of the rows that hold anything.

    The header is the first row that names every required column, in any letter case, separated
    by commas, semicolons or tabs. Anything above it is a title.

    instead : columns that will do for the required ones, in a header that names none of the others
    """
    text, lacking = read_text(path), list(required)
    for delimiter, decimal_mark in DECIMAL_MARKS.items():
        rows = split_rows(text, delimiter, partial(_holds_a_row, delimiter, len(required)))
        for _, cells, _ in rows:
            header = [cell.lower() for cell in cells]
            named = {*required, *instead} & {*header}
            if named >= set(required) or (instead and named == set(instead)):
                wanted = [*required, *optional]
                if twice := [name for name in wanted if header.count(name) > 1]:
                    raise LookalikeError(f"{path} has two columns named {twice[0]}. Rename one.")
                return [
                    Row(line, *_by_column(cells, stray, header, wanted), decimal_mark)
                    for line, cells, stray in rows
                    if [cell.lower() for cell in cells] != header
                ]
            lacking = min(lacking, [name for name in required if name not in named], key=len)
    if len(lacking) < len(required) - 1:  # one name might be a cell's text
        raise LookalikeError(
            f"{path} has no column named {' or '.join(lacking)}. Its header must name"
            f" {','.join(required)}."
        )
    raise LookalikeError(f"{path} has no header row. Add one that names {','.join(required)}.")


def read_text(path: Path) -> str:
    """Return a table's text, or say why it cannot be had."""
    try:
        if "\0" not in (text := path.read_text(encoding="utf-8-sig")):
            return text
    except OSError as error:
        raise LookalikeError(f"Cannot read {path}: {plain_cause(error)}. Check the path.") from None
    except UnicodeError:
        pass
    raise LookalikeError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")


def split_rows(text: str, delimiter: str, swallows: Callable[[str], bool]) -> Iterator[Cells]:
    """Yield each row that holds anything.

    A stray quote would swallow the rows below, so the quotes on its line are read as text.

    swallows : whether a cell of several lines has done so
    """
    lines = io.StringIO(text).readlines()
    start = 0
    while start < len(lines):
        rest = (lines[n].rstrip(" \n") + "\n" for n in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
            stray = any(swallows(cell) for cell in cells if "\n" in cell)
        except csv.Error:
            stray = True
        cells = [cell.strip() for cell in (lines[start].split(delimiter) if stray else cells)]
        if any(cells):
            yield start + 1, cells, stray
        start += 1 if stray else reader.line_num


def _holds_a_row(delimiter: str, width: int, cell: str) -> bool:
    """Whether a cell of several lines has a row's worth of parts, with a box among them."""
    parts = re.split(f"[{delimiter}\n]", cell)
    sides = [part for part in parts if re.fullmatch(r'[-\d.,"\s]*', part)]
    return cell.count(delimiter) >= width - 1 and len(sides) >= 4


def _by_column(
    cells: list[str], stray: bool, header: list[str], wanted: list[str]
) -> tuple[dict[str, str], str | None]:
    named = dict(zip(header, cells, strict=False))
    found = {name: named.get(name, "") for name in wanted}
    problem = None
    # Harmless only as one quote in a column that is ignored, such as a ditto mark in the notes.
    if stray and (sum('"' in cell for cell in cells) > 1 or '"' in "".join(found.values())):
        problem = "a quotation mark is unmatched"
    elif any(cells[len(header) :]):
        problem = "it has more cells than the header; put quotes round a value that holds a comma"
    return found, problem
