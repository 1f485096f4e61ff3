"""Results as tables, annotations and pictures. Importing this loads neither NumPy nor Pillow."""

from __future__ import annotations

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lookalike.core.errors import LookalikeError
from lookalike.formats import tables
from lookalike.formats.tables import records
from lookalike.output import writer
from lookalike.output.names import printable
from lookalike.pictures.formats import SUFFIXES

if TYPE_CHECKING:
    from PIL import Image

    from lookalike.core.hits import Hits

__all__ = ["format_for", "records", "render", "render_with_notes", "save", "suffix_for"]

FORMATS = ("table", "csv", "json", "coco", "voc", "yolo", "crops", "sheet", "html")
FOLDER_FORMATS = ("voc", "yolo", "crops")
"""Saved as a folder, or as one file if the name ends in .zip."""
ILLUSTRATED_FORMATS = ("sheet", "html")
"""They show each query's example beside its hits."""
PIXEL_FORMATS = ("crops", *ILLUSTRATED_FORMATS)
"""They read the originals."""

# The formats that a suffix can hold. The first is meant when none is given.
_BY_SUFFIX = {
    "": ("table", *(name for name in FORMATS[1:] if name != "sheet")),
    ".csv": ("csv",),
    ".json": ("json", "coco"),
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
    check = writer.check_folder if _is_folder(output, format) else writer.check_file
    check(output, force=force, reading=reading)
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

    `examples` holds a picture of what each query asked for, which the sheet and the page show.
    """
    output = Path(output)
    reading = {*reading, *(hit.path for hit in hits)}
    format = format_for(output, format, force=force, reading=reading)
    content, notes = _build(hits, format, examples or {}, output.suffix.lower())
    if isinstance(content, bytes):
        writer.write_file(output, content, force=force, reading=reading)
    elif _is_folder(output, format):
        writer.write_folder(output, content.items(), force=force, reading=reading)
    else:
        writer.write_file(output, _zipped(content), force=force, reading=reading)
    return notes


def render_with_notes(
    hits: Hits, format: str, examples: Mapping[str, Image.Image] | None = None
) -> tuple[bytes, list[str]]:
    """As `save`, but return one blob too: text as UTF-8, the sheet as PNG, a folder as a zip."""
    content, notes = _build(hits, format_for(None, format), examples or {}, ".png")
    return content if isinstance(content, bytes) else _zipped(content), notes


def render(hits: Hits, format: str, examples: Mapping[str, Image.Image] | None = None) -> bytes:
    """Return only the blob."""
    return render_with_notes(hits, format, examples)[0]


def _zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    writer.write_zip(buffer, ((printable(n).replace("\\", "_"), c) for n, c in files.items()))
    return buffer.getvalue()


def _suits(suffix: str, format: str) -> bool:
    if suffix in _BY_SUFFIX:
        return format in _BY_SUFFIX[suffix]
    if suffix == ".zip":
        return format in FOLDER_FORMATS
    return format != "sheet" and suffix not in SUFFIXES


def _is_folder(output: Path, format: str) -> bool:
    return format in FOLDER_FORMATS and output.suffix.lower() != ".zip"


def _build(
    hits: Hits, format: str, examples: Mapping[str, Image.Image], suffix: str
) -> tuple[bytes | dict[str, bytes], list[str]]:
    """Return a file's bytes or a folder's files, and notes on what was left out."""
    if format == "sheet":
        from lookalike.formats.sheet import contact_sheet

        return contact_sheet(hits, examples, "PNG" if suffix == ".png" else "JPEG")
    if format == "html":
        from lookalike.formats.page import html_page

        return html_page(hits, examples)
    if format == "crops":
        from lookalike.formats.crops import crops

        return crops(hits)
    if format in ("coco", "voc", "yolo"):
        from lookalike.formats.datasets import coco, voc, yolo

        return (
            coco(hits) if format == "coco" else voc(hits) if format == "voc" else yolo(hits)
        ), []
    return {"table": tables.table, "csv": tables.as_csv, "json": tables.as_json}[format](hits), []
