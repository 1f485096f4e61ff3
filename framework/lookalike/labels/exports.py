"""Every label in one data set, which is both YOLO's and COCO's, or in one table."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit, Hits
from lookalike.core.marks import picture_of
from lookalike.core.masks import Mask
from lookalike.formats import datasets
from lookalike.formats.copies import copy_of
from lookalike.formats.originals import each_original
from lookalike.formats.tables import COLUMNS, csv_rows, field_columns, record
from lookalike.labels.annotations import Annotations, PictureKey
from lookalike.output.names import unescaped
from lookalike.output.writer import Files

TABLE = "labels.csv"
_SPLITS = ("train", "val")
_EMPTY_PER_VAL = 5


class Export:
    """The labels at one moment, under the names that their files have now.

    current : gives hits those names, and any catalogue data
    """

    def __init__(
        self, annotations: Annotations, labels: Sequence[str], current: Callable[[Hits], Hits]
    ) -> None:
        self._current, self.folders = current, annotations.folders
        wanted = dict.fromkeys(map(annotations.known, labels)) or annotations.tallies()
        self._classes = [label for label in annotations.classes() if label in wanted]
        self._checked = annotations.checked()
        self._marks = [mark for mark in annotations.marks() if mark.hit.query in wanted]
        self._boxes = [mark.hit for mark in self._marks if mark.right]
        self._wholes = [hit for hit in annotations.hits("complete") if hit.query in wanted]
        self.notes = list[str]()
        """What was left out. It grows as the files are made."""

    def table(self) -> bytes:
        """Return a results CSV with further columns, from which all can be imported again."""
        marks = sorted(self._marks, key=lambda mark: not mark.right)
        hits = self._current(Hits([*(mark.hit for mark in marks), *self._wholes]))
        rows = [
            record(hit)
            | {
                "mark": "right" if mark.right else "wrong",
                "by_hand": mark.by_hand or "",
                "mask": hit.mask and json.dumps(hit.mask.pieces, separators=(",", ":")),
            }
            for mark, hit in zip(marks, hits, strict=False)
        ]
        rows += (record(hit) | {"complete": True} for hit in hits[len(marks) :])
        blank = dict.fromkeys(("mark", "complete", "by_hand", "mask"))
        return csv_rows((*COLUMNS, *blank, *field_columns(hits)), (blank | row for row in rows))

    def dataset(self, incomplete: bool = False) -> Files:
        """Return the set's files, or say at once why there are none."""
        done = {key for key, labels in self._checked.items() if labels.issuperset(self._classes)}
        boxed = set(map(picture_of, self._boxes))
        if not boxed:
            raise LookalikeError("There is no labelled box yet. Mark some in `lookalike serve`.")
        left_out = set() if incomplete else boxed - done
        if left_out == boxed:
            raise LookalikeError(f"There is nothing to train on. {self._why(left_out, boxed)}")
        if left_out:
            self.notes.append(self._why(left_out, boxed))
        kept = [hit for hit in self._boxes if picture_of(hit) not in left_out]
        wholes = {picture_of(hit): hit for hit in self._wholes}
        # Copies of one file are one picture.
        firsts = {picture_of(hit): hit for hit in kept}
        kept = [
            replace(hit, image=first.image, path=first.path)
            for hit in kept
            for first in [firsts[picture_of(hit)]]
        ]
        empty = [wholes[key] for key in sorted(done - boxed)]
        return self._files(self._current(Hits(kept, self._classes)), self._current(Hits(empty)))

    def _why(self, left_out: set[PictureKey], boxed: set[PictureKey]) -> str:
        checked = [self._checked[key] for key in left_out if key in self._checked]
        newer = sorted({label for had in checked for label in self._classes if label not in had})
        cause = f" ({len(checked):,} had been, before there was {', '.join(map(repr, newer))})"
        return (
            f"Left out {len(left_out):,} of {len(boxed):,} pictures with boxes, as not marked"
            f" complete{cause if newer else ''}: an object without a box would be taught as"
            " background. Mark them complete, or take them anyway with `incomplete=True`."
        )

    def _files(self, boxes: Hits, empty: Hits) -> Files:
        copies, places = dict[str, str](), dict[PictureKey, PurePosixPath]()
        for name, data in datasets.yolo(boxes, self.notes):
            yield name, data
            if name.startswith("images/"):
                copies[f"labels/{name.removeprefix('images/').rpartition('.')[0]}.txt"] = name
            elif name == "files.csv":
                for row in csv.DictReader(io.StringIO(data.decode())):
                    copy = PurePosixPath(copies[unescaped(row["file"])])
                    places[row["content"], int(row["page"])] = copy
        unread = {picture_of(hit) for hit in boxes} - places.keys()
        if not places:  # and no earlier export is replaced
            raise LookalikeError(
                f"No labelled picture can be read, so nothing was written. {self.notes[-1]}"
                " If they are on a drive, check that it is mounted."
            )
        if unread:
            self.notes.append(f"Left out {len(unread):,} of the pictures, which cannot be read.")
        backgrounds = []
        for (hit,), made in each_original(([hit] for hit in empty), copy_of, self.notes):
            backgrounds.append(hit)
            split = "train" if len(backgrounds) % _EMPTY_PER_VAL else "val"
            stem = f"{split}/empty_{hit.content[:16]}_{hit.page}"
            places[picture_of(hit)] = PurePosixPath(f"images/{stem}{made.suffix}")
            yield str(places[picture_of(hit)]), made.data
            yield f"labels/{stem}.txt", b""
        for split in _SPLITS:
            names = {key: path.name for key, path in places.items() if path.parent.name == split}
            if names:
                yield f"annotations/instances_{split}.json", _coco(boxes, backgrounds, names)
        yield TABLE, self.table()


def _coco(boxes: Hits, backgrounds: list[Hit], names: dict[PictureKey, str]) -> bytes:
    """Return the annotations of the copies that have these names."""
    masked = any(hit.mask for hit in boxes)  # in any split
    copied = (
        replace(hit, image=names[picture_of(hit)], page=1, content="")
        for hit in boxes
        if picture_of(hit) in names
    )
    if masked:
        copied = (replace(hit, mask=hit.mask or Mask.filling(hit.box)) for hit in copied)
    dataset = json.loads(datasets.coco(Hits(copied, boxes.queries), []))
    dataset["info"] = {"description": "Boxes labelled with lookalike."}
    for hit in backgrounds:
        if name := names.get(picture_of(hit)):
            size = {"width": hit.size[0], "height": hit.size[1]}
            entry = {"id": len(dataset["images"]) + 1, "file_name": name, **size}
            dataset["images"].append(entry | ({"catalogue": hit.fields} if hit.fields else {}))
    return f"{json.dumps(dataset)}\n".encode()
