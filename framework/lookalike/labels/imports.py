"""Read labels from a marked results table, or from another tool's set."""

from collections import defaultdict
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from lookalike.core.boxes import Box
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.folders import Folders
from lookalike.core.hits import Hit
from lookalike.core.marks import Mark
from lookalike.evaluation.sets import LabelledSet, NoPicturesError, read_set, shortfall
from lookalike.formats.feedback import read_marks
from lookalike.formats.queries import query_name
from lookalike.formats.spreadsheet import read_table
from lookalike.labels.exports import TABLE
from lookalike.output.names import unescaped
from lookalike.pictures.identity import Locator, content_of, holds
from lookalike.pictures.reader import open_pages


class Imported(NamedTuple):
    """What a file says of the pictures in a folder."""

    marks: list[Mark]
    complete: list[Hit]
    """Pictures that have every box of the hit's label."""
    notes: list[str]


def read_labels(path: Path, folders: Folders, split: str | None, images: Path | None) -> Imported:
    """Return the labels in a CSV file, in one of our exports, or in any set that we read."""
    if split is None and (path / TABLE).is_file() and (path / "files.csv").is_file():
        path /= TABLE
    if path.suffix.lower() == ".csv":
        return _from_table(path, folders)
    with suppress(NoPicturesError) if images is None else nullcontext():
        return _from_splits(path, folders, split, images)
    # The annotations came without their pictures.
    if len(folders.paths) == 1:
        return _from_splits(path, folders, split, folders.first)
    with TemporaryDirectory() as joined:  # so that a name is held against the files of them all
        for label, folder in folders.paths.items():
            try:
                Path(joined, label).symlink_to(folder, target_is_directory=True)
            except OSError:
                raise NoPicturesError(path, split) from None
        try:
            return _from_splits(path, folders, split, Path(joined))
        except NoPicturesError:
            raise LookalikeError(f"No picture of {path} is in {folders}.") from None


def _from_splits(path: Path, folders: Folders, split: str | None, images: Path | None) -> Imported:
    first = read_set(path, split, images)
    others = [] if split else [name for name in first.splits if name != first.split]
    return _from_sets([first, *(read_set(path, name, images) for name in others)], folders)


def _from_table(path: Path, folders: Folders) -> Imported:
    rows = read_table(path, ("query", "image", "mark"), ("page", "content", "complete"))
    names = {row.cells["query"]: query_name(row.cells["query"]) for row in rows}
    locator, complete, missing = Locator(folders), [], set[str]()
    for row in rows:
        cells = row.cells
        if cells["complete"].lower() == "true":
            former = folders / unescaped(cells["image"])
            if hit := _picture(locator, folders, former, cells["content"], row.page()):
                complete.append(replace(hit, query=names[cells["query"]]))
            else:
                missing.add(cells["image"])
    # A box without a score comes from no search.
    marks = [
        mark._replace(by_hand=mark.by_hand or not mark.hit.score)
        for mark in read_marks(path, names, folders, missing)
    ]
    fault = f"are not in {folders} as they were"
    notes = list(shortfall(missing, len({row.cells["image"] for row in rows}), "pictures", fault))
    if not marks:
        raise LookalikeError(f"{path} has no box to import. {' '.join(notes)}")
    return Imported(marks, complete, notes)


def _from_sets(sets: list[LabelledSet], folders: Folders) -> Imported:
    """A set's picture is the folder's that has the same bytes, under any name."""
    found, locator = Imported([], [], []), Locator(folders)
    labels = sorted({box.label for each in sets for box in each.boxes})
    missing, total = set(), 0
    for each in sets:
        boxes = defaultdict(list)
        for box in each.boxes:
            boxes[box.image, box.page].append(box)
        frames = {(frame.image, frame.page): frame.size for frame in each.frames}
        for image, page in each.pictures.values():
            total += 1
            with (each.folder / image).open("rb") as file:
                content = content_of(file)
            hit = _picture(locator, folders, folders / image, content, page)
            if not hit or frames.get((image, page), hit.size) != hit.size:
                missing.add(image)
                continue
            found.complete.extend(replace(hit, query=label) for label in labels)
            for box in boxes[image, page]:
                found.marks.append(
                    Mark(replace(hit, query=box.label, box=box.box, corners=()), True, by_hand=True)
                )
        found.notes.extend(each.gaps)
    fault = f"are not in {folders}, or were labelled at another size"
    found.notes.extend(shortfall(missing, total, "pictures", fault))
    if not found.marks:
        raise LookalikeError(
            f"{sets[0].path} has no box to import. {' '.join(found.notes)}".strip()
        )
    return found


def _picture(
    locator: Locator, folders: Folders, former: Path, content: str, page: int
) -> Hit | None:
    """Return the whole of the folder's picture that has this content, if there is one."""
    path = locator.find(former, content)
    if not (holds(path, content) and (name := folders.name_of(path))):
        return None
    try:
        with open_pages(path) as pages:
            size = pages.size(page)
    except PictureError:
        return None
    return Hit("", name, Box(0, 0, *size), 0.0, path, size, page, content=content, folders=folders)
