"""Read the objects layout: `gallery/`, `queries.csv` and `truth.csv`."""

from contextlib import suppress
from pathlib import Path

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.evaluation.sets.fields import blaming, box_in, flag_of, label_of
from lookalike.evaluation.sets.folders import matching, picture_folder, subfolders
from lookalike.evaluation.sets.labelled import LabelledBox, LabelledQuery, LabelledSet, shortfall
from lookalike.formats.queries import read_queries
from lookalike.formats.spreadsheet import read_table
from lookalike.interfaces.plugin import suggest
from lookalike.pictures.reader import open_pages

_DOCUMENTS = (".pdf", ".ptif", ".tif", ".tiff")


def recognises(path: Path) -> bool:
    """Whether a folder has either table."""
    return any(matching(path, "truth.csv", "queries.csv"))


def read(path: Path, images: Path | None) -> LabelledSet:
    """Return the set, with every page. Boxes in missing pictures stay, and count as not found."""
    truth, asking = (
        next(matching(path, name), path / name) for name in ("truth.csv", "queries.csv")
    )
    folder, find = picture_folder(images, subfolders(path, "gallery") or [path / "gallery"])
    pages, boxes, missing = dict[str, range](), [], set()
    for document in (image for image in find.images if image.lower().endswith(_DOCUMENTS)):
        # One that cannot be read is reported when it is indexed.
        with suppress(PictureError), open_pages(folder / document) as opened:
            pages[document] = range(1, opened.count + 1)
    for row in read_table(truth, ("image", *Box._fields, "label"), ("difficult", "page")):
        with blaming(truth, f", line {row.line}"):
            box, name, page = box_in(row), row.cells["image"], row.page()
            if not name:
                raise ValueError("image is empty")
            if (image := find(name)) is None:
                missing.add(image := name)
            elif page not in pages.get(
                image, [page] if image.lower().endswith(_DOCUMENTS) else [1]
            ):
                raise ValueError(f"{image} has no page {page}")
            label, difficult = label_of(row.cells["label"]), flag_of(row.cells["difficult"])
            boxes.append(LabelledBox(image, box, label, difficult, page))
    gaps = shortfall(missing, len({each.image for each in boxes}), "labelled pictures")
    queries = _queries(asking)
    labels = {each.label for each in boxes}
    for asked in queries:
        if asked.label not in labels:
            raise LookalikeError(
                f"Malformed annotation in {asking}: query {asked.query.name!r} has the label"
                f" {asked.label!r}, and no box in {truth.name} does."
                + suggest(asked.label, sorted(labels))
            )
    return LabelledSet(
        path, "objects", folder, find.images, tuple(boxes), queries, gaps=gaps, pages=pages
    )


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
