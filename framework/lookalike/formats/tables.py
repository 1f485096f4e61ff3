"""Hits as rows: records, JSON, CSV and a table to read."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from lookalike.output.names import FIELD_PREFIX, printable, spreadsheet_text

if TYPE_CHECKING:
    from lookalike.core.hits import Hit, Hits

COLUMNS = (
    "query", "image", "x", "y", "width", "height", "score",
    "page", "path", "mirrored", "angle", "duplicates", "verified", "corners", "content",
    "confidence",
)  # fmt: skip
GROUP_COLUMNS = ("group", *COLUMNS[1:8])
_LONGEST = 100


def whole_box(hit: Hit) -> tuple[int, int, int, int]:
    """Return the hit's x, y, width and height as integers."""
    left, top, right, bottom = (round(side) for side in hit.box.corners)
    return left, top, right - left, bottom - top


def record(hit: Hit) -> dict[str, Any]:
    """Return one hit as plain values, keyed by COLUMNS and then by its catalogue data."""
    score = float(f"{hit.score:.7g}")  # scores are worked out in single precision
    where = (hit.query, hit.image, *whole_box(hit), score, int(hit.page), str(hit.path))
    how = (bool(hit.mirrored), float(hit.angle), list(hit.duplicates))
    corners = [[round(float(x), 2), round(float(y), 2)] for x, y in hit.corners]
    rest = bool(hit.verified), corners, hit.content, hit.confidence
    fields = {FIELD_PREFIX + name: text for name, text in hit.fields.items()}
    return dict(zip(COLUMNS, (*where, *how, *rest), strict=True)) | fields


def field_columns(hits: Iterable[Hit]) -> list[str]:
    """Return the keys that catalogue data adds to the hits' records."""
    return [FIELD_PREFIX + name for name in dict.fromkeys(n for hit in hits for n in hit.fields)]


def field_summary(hit: Hit) -> str:
    """Return a hit's catalogue data as one printable line, with long texts cut short."""
    texts = {name: " ".join(text.split()) for name, text in hit.fields.items() if text}
    cut = (f"{n}: {t if len(t) <= _LONGEST else t[: _LONGEST - 1] + '…'}" for n, t in texts.items())
    return printable(" · ".join(cut))


def link_of(text: str) -> str | None:
    """Return text that is an http or https address, and nothing else."""
    is_link = re.fullmatch(r"(?ai:https?)://[^\s/\\?#<>\"][^\s<>\"]*", text)
    return text if is_link and text.isprintable() else None


def records(hits: Hits) -> list[dict[str, Any]]:
    """Return each hit as plain values, ready for `json.dumps` or `pandas.DataFrame`."""
    if _are_groups(hits):
        return [{"group": row.pop("query"), **row} for row in map(record, hits)]
    return [record(hit) for hit in hits]


def _are_groups(hits: Hits) -> bool:
    from lookalike.core.groups import Groups

    return isinstance(hits, Groups)


def as_json(hits: Hits) -> bytes:
    """Return a list with one object a hit."""
    return json_rows(records(hits))


def json_rows(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Return a list with one object a line. ASCII escapes keep every name exactly."""
    lines = ",".join(f"\n  {json.dumps(row)}" for row in rows)
    return f"[{lines}\n]\n".encode()


def as_csv(hits: Hits) -> bytes:
    """Return a header and one row a hit."""
    columns = GROUP_COLUMNS if _are_groups(hits) else COLUMNS
    return csv_rows((*columns, *field_columns(hits)), records(hits))


def csv_rows(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Return UTF-8 CSV in which no cell is a formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_text(column, "'") for column in columns)
    writer.writerows([_cell(column, row.get(column, "")) for column in columns] for row in rows)
    return text.getvalue().encode()


def _cell(column: str, value: object) -> object:
    if column == "corners":
        return json.dumps(value)
    if isinstance(value, list):
        return "|".join(str(_cell(column, part)).replace("|", r"\x7c") for part in value)
    if isinstance(value, str):  # after "./" a path still names the same file
        is_text = column in ("query", "label") or column.startswith(FIELD_PREFIX)
        return spreadsheet_text(value, "'" if is_text else "./")
    return str(value).lower() if isinstance(value, bool) else value


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return rows of cells as lines whose columns line up."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def remarks(hit: Hit) -> list[str]:
    """Return what sets a hit apart from a plain one, such as 'same' and 'page 3'."""
    copies, angle = len(hit.duplicates), round(hit.angle, 1)
    said = {
        "same": hit.verified,
        f"page {hit.page}": hit.page > 1 or hit.image.lower().endswith(".pdf"),
        "mirrored": hit.mirrored,
        f"turned {angle:g}°": angle % 360,
        f"+{copies} {'copy' if copies == 1 else 'copies'}": copies,
    }
    return [remark for remark, applies in said.items() if applies]


def count_matches(count: int) -> str:
    """Return 'no match', '1 match' or '2 matches'."""
    return {0: "no match", 1: "1 match"}.get(count, f"{count:,} matches")


def table(hits: Hits) -> bytes:
    """Return plain text with a section a query. Names come last, so that none is ever cut."""
    sections = []
    for query, found in hits.by_query().items():
        rows = [("rank", "score", "x,y,width,height", "image")]
        for rank, hit in enumerate(found, 1):
            name = printable(hit.image) + (
                f"  ({', '.join(said)})" if (said := remarks(hit)) else ""
            )
            rows.append((str(rank), f"{hit.score:.3f}", ",".join(map(str, whole_box(hit))), name))
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines = [
            f"{rank:>{widths[0]}}  {score:>{widths[1]}}  {box:<{widths[2]}}  {name}\n"
            for rank, score, box, name in rows
        ]
        for at, hit in enumerate(found, 1):
            if summary := field_summary(hit):
                lines[at] += f"{'':{widths[0] + 2}}{summary}\n"
        heading = f"{printable(query)}: {count_matches(len(found))}\n"
        sections.append(heading + "".join(lines if found else []))
    return ("\n".join(sections) or "no match\n").encode()
