"""Detections, and the forms in which they are written."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lookalike import formats
from lookalike.core.arrays import Table
from lookalike.core.candidates import groups, picture_keys
from lookalike.core.hits import Hit, Hits
from lookalike.detection.context import shaped_like
from lookalike.detection.storage import Contents
from lookalike.evaluation.metrics import picture_of
from lookalike.evaluation.sets import LabelledBox
from lookalike.formats import tables
from lookalike.formats.datasets import coco
from lookalike.formats.originals import located
from lookalike.output import writer
from lookalike.output.names import printable
from lookalike.search.hits import places_of, whole_pixels
from lookalike.search.scanner import Scanner

_PLACE = ("image", "x", "y", "width", "height", "score", "page", "path", "mirrored")
_EXEMPLAR = ("exemplar", "exemplar_x", "exemplar_y", "exemplar_width", "exemplar_height")
_NAMING_EXEMPLARS = ("table", "csv", "json", "coco")
COLUMNS = ("label", *_PLACE, *_EXEMPLAR, "content")


@dataclass(frozen=True)
class Detection(Hit):
    """A hit whose query is a class, and whose score is the estimated chance that it is right."""

    exemplar: LabelledBox = field(kw_only=True)
    """The labelled box that it resembles: mirrored, if `mirrored`."""

    @property
    def label(self) -> str:
        """Its class."""
        return self.query


def described(found: Table, contents: Contents, scanner: Scanner) -> list[Detection]:
    """Return rows of `FOUND` for each file that shows them: class by class, best first."""
    windows = found["window"]
    rows, mirrored = contents.ensemble.nearest(scanner, windows)
    exemplars = [contents.objects[row] for row in rows]
    boxes = shaped_like(found["box"], np.array([each.box for each in exemplars]).reshape(-1, 4))
    labels, detections = contents.ensemble.labels[windows["probe"]], []
    for _, among in groups(picture_keys(windows)):
        segment, picture = windows[["segment", "picture"]][among[0]].tolist()
        for place in places_of(scanner.scope, segment, picture):
            detections += [
                Detection(
                    contents.labels[labels[at]],
                    box=whole_pixels(boxes[at].tolist(), place.size),
                    score=float(found["chance"][at]),
                    mirrored=bool(mirrored[at]),
                    **place._asdict(),
                    exemplar=exemplars[at],
                )
                for at in among
            ]
    return sorted(detections, key=lambda each: (each.label, -each.score, each.image, each.page))


def _resemblance(found: Detection) -> dict[str, Any]:
    return dict(zip(_EXEMPLAR, (picture_of(found.exemplar), *found.exemplar.box), strict=True))


def records(detections: Iterable[Detection]) -> list[dict[str, Any]]:
    """Return each detection as plain values, keyed by COLUMNS."""
    rows = ((found, tables.record(found)) for found in detections)
    return [
        {
            "label": found.label,
            **{key: row[key] for key in _PLACE},
            **_resemblance(found),
            "content": found.content,
        }
        for found, row in rows
    ]


def _table(detections: Sequence[Detection]) -> bytes:
    rows = [("label", "score", "x,y,width,height", "image", "exemplar")]
    for each in detections:
        like = f"{picture_of(each.exemplar)}@{each.exemplar.box}"
        like += " mirrored" if each.mirrored else ""
        label, image, like = map(printable, (each.label, picture_of(each), like))
        rows.append((label, f"{each.score:.3f}", str(each.box), image, like))
    return "".join(f"{line}\n" for line in tables.aligned(rows)).encode()


def _coco_exemplar(found: Detection) -> dict[str, Any]:
    image, box, *_, page = found.exemplar
    return {"exemplar": {"file_name": image, "bbox": box, "page": page}}


def _naming_exemplars(
    detections: Sequence[Detection], format: str, labels: Sequence[str], notes: list[str]
) -> bytes:
    if format == "coco":
        return coco(located(Hits(detections, labels)), notes, _coco_exemplar)
    if format == "table":
        return _table(detections)
    rows = records(detections)
    return tables.csv_rows(COLUMNS, rows) if format == "csv" else tables.json_rows(rows)


def render(detections: Sequence[Detection], format: str, labels: Sequence[str] = ()) -> bytes:
    """Return any of a search's formats. The table, CSV, JSON and COCO name the exemplars.

    labels : every class, so that their numbers do not depend on which were found
    """
    buffer = io.BytesIO()
    write(detections, buffer, format, labels)
    return buffer.getvalue()


def write(
    detections: Sequence[Detection], stream: BinaryIO, format: str, labels: Sequence[str] = ()
) -> list[str]:
    """Write what `render` gives to an open file, and return a note on each thing left out."""
    format, notes = formats.format_for(None, format), list[str]()
    if format not in _NAMING_EXEMPLARS:
        return formats.write(Hits(detections, labels), stream, format)
    stream.write(_naming_exemplars(detections, format, labels, notes))
    return notes


def save(
    detections: Sequence[Detection],
    output: Path | str,
    format: str | None = None,
    labels: Sequence[str] = (),
    *,
    force: bool = False,
    reading: Collection[Path] = (),
) -> list[str]:
    """Write what `render` gives, and return a note on each thing left out."""
    output = Path(output).expanduser()
    format = formats.format_for(output, format, force=force, reading=reading)
    if format not in _NAMING_EXEMPLARS:
        return formats.save(Hits(detections, labels), output, format, force=force, reading=reading)
    notes: list[str] = []
    content = _naming_exemplars(detections, format, labels, notes)
    writer.write_file(output, content, force=force, reading=reading)
    return notes
