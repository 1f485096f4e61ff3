"""Read the objects layout: `gallery/`, `queries.csv` and `truth.csv`."""

from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError
from lookalike.evaluation.sets import (
    Finder,
    LabelledBox,
    LabelledQuery,
    LabelledSet,
    blaming,
    flag,
    label_of,
    picture_folder,
    shortfall,
)
from lookalike.formats.queries import read_queries
from lookalike.formats.spreadsheet import Row, read_table
from lookalike.interfaces.plugin import suggest


def read_objects(path: Path, images: Path | None) -> LabelledSet:
    """Return the set. Boxes in missing pictures stay, and count as not found."""
    folder = picture_folder(images, None, [path / "gallery"])
    find, boxes, missing = Finder.of(folder), [], set()
    for row in read_table(path / "truth.csv", ("image", *Box._fields, "label"), ("difficult",)):
        with blaming(path / "truth.csv", f", line {row.line}"):
            box, name = box_in(row), row.cells["image"]
            if not name:
                raise ValueError("image is empty")
            if (image := find(name)) is None:
                missing.add(image := name)
            boxes.append(
                LabelledBox(image, box, label_of(row.cells["label"]), flag(row.cells["difficult"]))
            )
    gaps = shortfall(missing, len({each.image for each in boxes}), "labelled pictures")
    queries = _queries(path / "queries.csv")
    labels = {each.label for each in boxes}
    for asked in queries:
        if asked.label not in labels:
            raise LookalikeError(
                f"Malformed annotation in {path / 'queries.csv'}: query {asked.query.name!r}"
                " has the"
                f" label {asked.label!r}, and no box in truth.csv"
                f" does.{suggest(asked.label, sorted(labels))}"
            )
    return LabelledSet(path, "objects", folder, find.images, tuple(boxes), queries, gaps=gaps)


def box_in(row: Row) -> Box:
    """Return the box in a table's row."""
    if row.problem:
        raise LookalikeError(row.problem)
    return Box.of([row.number(side) for side in Box._fields])


def _queries(file: Path) -> tuple[LabelledQuery, ...]:
    table = read_queries(file)
    if table.problems:
        raise LookalikeError(f"Malformed annotation in {file.parent}: {table.problems[0]}")
    rows = {row.line: row for row in read_table(file, ("query", "label"))}
    labels: dict[str, str] = {}
    for example in table.rows:
        if example.positive:
            with blaming(file, f", line {example.line}"):
                label = label_of(rows[example.line].cells["label"])
                if labels.setdefault(example.name, label) != label:
                    raise LookalikeError(f"query {example.name!r} has two labels")
    return tuple(LabelledQuery(query, labels[query.name]) for query in table.queries())
