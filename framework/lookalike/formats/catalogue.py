"""Join a table of catalogue data to an index."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lookalike.api import Index, PathLike
from lookalike.core.errors import LookalikeError
from lookalike.formats.keyed_table import KeyedTable
from lookalike.formats.spreadsheet import read_text
from lookalike.indexing.keys import match, stem_of
from lookalike.indexing.writer import writing
from lookalike.store import bundles
from lookalike.store.catalogue import NO_ROW, write_links, write_table
from lookalike.store.contents import pages_of
from lookalike.store.manifest import Manifest, write_manifest
from lookalike.store.snapshot import Snapshot
from lookalike.store.values import Reading, reading_of

_YEAR_AND_END = re.compile(r"\d{4}-(\d\d)")


@dataclass(frozen=True)
class Joined:
    """What became of a catalogue's rows."""

    key: str
    """The column that named the files."""
    rows: int
    pictures: int
    """How many of the index's have a row."""
    problems: list[str]
    """A line on each row that was left out."""
    notes: list[str]
    """A line on each column with cells that a range cannot place."""


def join_catalogue(
    index: Index, path: PathLike, *, key: str | None = None, day_first: bool | None = None
) -> Joined:
    """Give an index's pictures the fields of a CSV file, in place of any that they had.

    key : the column that names the files; by default, the one that does
    day_first : how to read 01/02/1850 in a column whose other dates do not tell

    >>> _ = open("catalogue.csv", "w").write("file,shelfmark\\nastronaut.png,MS 12\\n")
    >>> index = Index.build("lookalike-demo/pictures", "catalogued.zarr")
    >>> join_catalogue(index, "catalogue.csv").pictures
    1
    >>> index.search("query.jpg", (170, 60, 115, 130), where="shelfmark=MS 12")[0].fields
    {'shelfmark': 'MS 12'}
    """
    path, root = Path(path).expanduser(), index.path
    text = read_text(path)
    with writing(root):
        snapshot = Snapshot(root)
        manifest = snapshot.manifest
        pages = [page for segment in manifest.segments for page in pages_of(root, segment)]
        stems = {stem_of(page.name.rpartition("/")[2]) for page in pages}
        table = KeyedTable(path, text, stems, key)
        matches = match(table.keys, pages, snapshot.folders)
        faults = matches.faults | {
            row: f"has a row already, on line {table.lines[first]}"
            for row, first in matches.repeats.items()
            if any(cells[row] != cells[first] for cells in table.columns.values())
        }
        problems = table.problems | {
            table.lines[row]: f"{table.keys[row].file} {fault}" for row, fault in faults.items()
        }
        lines = [f"{path.name}, line {line}: {problems[line]}." for line in sorted(problems)]
        if not (linked := sum(row != NO_ROW for row in matches.rows)):
            raise LookalikeError(f"No row matches a picture, so nothing was changed. {lines[0]}")
        columns, notes = {}, list[str]()
        for name, cells in table.columns.items():
            values = sorted(set(cells) - {""})
            reading = reading_of(name, values, table.decimal_mark)
            if reading == Reading("date") and day_first is not None:
                reading = Reading("date", "dm" if day_first else "md")
            columns[name] = reading, cells
            notes += _notes(name, reading, values)
        manifest.catalogue = write_table(root, path.name, table.keys, columns)
        manifest.links = write_links(root, manifest, dict(zip(pages, matches.rows, strict=True)))
        _replace(root, manifest)
    return Joined(table.key, len(table.keys) + len(table.problems), linked, lines, notes)


def drop_catalogue(index: Index) -> None:
    """Take the catalogue data out of an index."""
    with writing(index.path):
        manifest = Snapshot(index.path).manifest
        manifest.catalogue = manifest.links = None
        _replace(index.path, manifest)


def _replace(root: Path, manifest: Manifest) -> None:
    write_manifest(root, manifest)
    # Other bundles may be those of an interrupted rebuild.
    others = {p.name for p in root.iterdir() if not p.name.startswith(("catalogue-", "links-"))}
    bundles.sweep(root, others | manifest.bundles)


def _notes(name: str, reading: Reading, values: Sequence[str]) -> Iterator[str]:
    if reading.kind == "text":
        return
    if odd := [text for text in values if reading.span(text) is None]:
        yield (
            f"{name!r} holds {reading.kind}s, but for {len(odd):,} of its values, such as"
            f" {odd[0][:40]!r}. No range finds those, and they sort last."
        )
    ends = {text: int(each[1]) for text in values if (each := _YEAR_AND_END.fullmatch(text))}
    months = [text for text, end in ends.items() if int(text[2:4]) < end <= 12]
    if reading.kind == "date" and months and max(ends.values()) > 12:
        yield (
            f"{months[0]!r} in {name!r} is taken as a month, though the column has ranges of years"
            " like it. If it is one, write both years in full."
        )
    marked = (text for text in values if not (reading.style or text.isdecimal()))
    if doubtful := next(filter(reading.is_doubtful, marked), None):
        taken = "the span of both. Give `day_first=True` or `day_first=False`"
        if reading.kind == "number":
            taken = "a number whose decimal mark is a point. Write it without a thousands mark"
        yield f"{doubtful!r} in {name!r} can be read two ways, and is taken as {taken}."
