"""Results as tables, annotations and pictures. Importing this loads neither NumPy nor Pillow."""

from __future__ import annotations

import io
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from lookalike.core.errors import LookalikeError
from lookalike.formats import tables
from lookalike.formats.tables import records
from lookalike.output import writer
from lookalike.pictures.formats import SUFFIXES

if TYPE_CHECKING:
    from PIL import Image

    from lookalike.core.hits import Hits

__all__ = ["format_for", "records", "render", "render_with_notes", "save", "suffix_for", "write"]

HIT_FORMATS = ("table", "csv", "json", "coco", "voc", "yolo", "crops", "sheet", "html")
"""Any hits can be written in these. Only those of a search have a record."""
FORMATS = (*HIT_FORMATS, "record")
FOLDER_FORMATS = ("voc", "yolo", "crops")
"""Saved as a folder, or as one file if the name ends in .zip."""
ILLUSTRATED_FORMATS = ("sheet", "html")
"""They show each query's example beside its hits."""

_SUBFOLDERS = {"voc": ("Annotations", "ImageSets", "JPEGImages"), "yolo": ("images", "labels")}
_TABLES = {"table": tables.table, "csv": tables.as_csv, "json": tables.as_json}

# The formats that a suffix can hold. The first is meant when none is given.
_BY_SUFFIX = {
    "": ("table", *(name for name in FORMATS[1:] if name != "sheet")),
    ".csv": ("csv",),
    ".json": ("json", "coco", "record"),
    ".txt": ("table", "csv", "json", "coco"),
    ".html": ("html",),
    ".htm": ("html",),
    ".png": ("sheet",),
    ".jpg": ("sheet",),
    ".jpeg": ("sheet",),
}


def format_for(
    output: Path | None, format: str | None, *, force: bool = False, reading: Collection[Path] = ()
) -> str:
    """Return the format to write, having checked that `output` can take it. Nothing is written."""
    if format is not None and format.lower() not in FORMATS:
        raise LookalikeError(f"No format named {format!r}. Choose from {', '.join(FORMATS)}.")
    format = format and format.lower()
    if output is None:
        return format or "table"
    suffix = output.suffix.lower()
    if format is None:
        if suffix not in _BY_SUFFIX:
            raise LookalikeError(
                f"The name {output} does not say which format to write. "
                f"Give one of {', '.join(FORMATS)}."
            )
        format = _BY_SUFFIX[suffix][0]
    if not _suits(suffix, format):
        fitting = suffix_for(format)
        advice = (
            "Name a folder or a .zip file" if fitting == ".zip" else f"End the name in {fitting}"
        )
        raise LookalikeError(f"The name {output} does not suit the {format} format. {advice}.")
    if _is_folder(output, format):
        names = [f"{folder}/any" for folder in _SUBFOLDERS.get(format, ())]
        writer.check_folder(output, names, force=force, reading=reading)
    else:
        writer.check_file(output, force=force, reading=reading)
    return format


def suffix_for(format: str) -> str:
    """Return how a single file of this format is usually named, such as '.json'."""
    return next((end for end, names in _BY_SUFFIX.items() if end and format in names), ".zip")


def save(
    hits: Hits,
    output: Path | str,
    format: str | None = None,
    examples: Mapping[str, Image.Image] | None = None,
    *,
    force: bool = False,
    reading: Collection[Path] = (),
) -> list[str]:
    """Write the hits, and return a note on each thing left out, such as a missing original.

    examples : a picture of what each query asked for, which the sheet and the page show
    force, reading : as for `lookalike.output.writer`
    """
    output, notes = Path(output), list[str]()
    format = format_for(output, format, force=force, reading=reading)
    hits = _as_named_now(hits, format)
    reading = {*reading, *(hit.path for hit in hits)}
    at_risk = format in (*FOLDER_FORMATS, *ILLUSTRATED_FORMATS) and output.exists() and not force
    if hits and at_risk and not any(hit.path.is_file() for hit in hits):
        where = hits[0].folders or hits[0].folder
        raise LookalikeError(
            f"None of the pictures can be found in {where}, so {output} was left as"
            " it is. Connect their drive, or run `lookalike index` on their new folder."
        )
    content = _build(hits, format, examples or {}, output.suffix.lower(), notes)
    if _is_folder(output, format) and not isinstance(content, bytes):
        writer.write_folder(output, content, force=force, reading=reading)
    else:
        writer.write_file(output, partial(_pour, content), force=force, reading=reading)
    return list(dict.fromkeys(notes))


def write(
    hits: Hits, stream: BinaryIO, format: str, examples: Mapping[str, Image.Image] | None = None
) -> list[str]:
    """As `save`, but to an open file: text as UTF-8, the sheet as PNG, a folder as a zip."""
    format, notes = format_for(None, format), list[str]()
    _pour(_build(_as_named_now(hits, format), format, examples or {}, ".png", notes), stream)
    return list(dict.fromkeys(notes))


def render_with_notes(
    hits: Hits, format: str, examples: Mapping[str, Image.Image] | None = None
) -> tuple[bytes, list[str]]:
    """Return what `write` writes, and its notes."""
    buffer = io.BytesIO()
    notes = write(hits, buffer, format, examples)
    return buffer.getvalue(), notes


def render(hits: Hits, format: str, examples: Mapping[str, Image.Image] | None = None) -> bytes:
    """Return only the blob."""
    return render_with_notes(hits, format, examples)[0]


def _suits(suffix: str, format: str) -> bool:
    if suffix in _BY_SUFFIX:
        return format in _BY_SUFFIX[suffix]
    if suffix == ".zip":
        return format in FOLDER_FORMATS
    return format != "sheet" and suffix not in SUFFIXES


def _is_folder(output: Path, format: str) -> bool:
    return format in FOLDER_FORMATS and output.suffix.lower() != ".zip"


def _as_named_now(hits: Hits, format: str) -> Hits:
    """Follow renamed files, except for a table, which opens none and names each by content."""
    if format in (*_TABLES, "record"):
        return hits
    from lookalike.formats.originals import located

    return located(hits)


def _pour(content: bytes | writer.Files, stream: BinaryIO) -> None:
    if isinstance(content, bytes):
        stream.write(content)
    else:
        writer.write_zip(stream, content)


def _build(
    hits: Hits, format: str, examples: Mapping[str, Image.Image], suffix: str, notes: list[str]
) -> bytes | writer.Files:
    """Return a file's bytes, or a folder's files, which add to `notes` as they are made."""
    if format in _TABLES:
        return _TABLES[format](hits)
    if format == "record":
        from lookalike.formats.citation import record_of

        return record_of(hits, notes).text().encode()
    if format == "sheet":
        from lookalike.formats.sheet import contact_sheet

        return contact_sheet(hits, examples, "PNG" if suffix == ".png" else "JPEG", notes)
    if format == "html":
        from lookalike.formats.page import html_page

        return html_page(hits, examples, notes)
    from lookalike.formats import crops, datasets

    if format == "coco":
        return datasets.coco(hits, notes)
    return {"crops": crops.crops, "voc": datasets.voc, "yolo": datasets.yolo}[format](hits, notes)
