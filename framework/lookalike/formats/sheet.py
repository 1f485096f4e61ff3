"""Hits as one picture: a contact sheet with a section a query."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from lookalike.core.hits import Hit, Hits
from lookalike.core.locations import bundled
from lookalike.formats.originals import Closeup, encoded, fitted, views
from lookalike.formats.tables import count_matches, field_summary, remarks
from lookalike.output.names import printable
from lookalike.pictures.seal import sealed

MAX_ROWS = 120
"""Keeps the sheet within what viewers open. Further hits are left out, with a note."""

_TILE = _WIDTH, _HEIGHT = 256, 192
_COLUMNS, _MARGIN, _GAP, _HEADING, _CAPTION = 6, 36, 16, 48, 58
_PAPER, _MAT, _INK, _FAINT, _RULE = "#faf9f6", "#e9e6df", "#1d1f23", "#6b6f76", "#d9d5cc"
_ACCENT = "#ffc61a"


def contact_sheet(
    hits: Hits, examples: Mapping[str, Image.Image], format: str, notes: list[str]
) -> bytes:
    """Return a PNG or JPEG, marked as ours so that it is never indexed."""
    groups = dict(list(hits.by_query().items())[:MAX_ROWS]) or {"Results": hits}
    # An example has the first column to itself, so that ranks line up from row to row.
    indent = int(any(query in examples for query in groups))
    most = max(map(len, groups.values()))
    full_row = 5 if most % 5 == 0 else _COLUMNS - indent  # 10 or 20 hits fill whole rows
    across = max(3 - indent, min(most, full_row))
    shown = {query: found[: MAX_ROWS // len(groups) * across] for query, found in groups.items()}
    tiles = views((hit for found in shown.values() for hit in found), _TILE, _boxed, notes)
    if (count := sum(map(len, shown.values()))) < len(hits) or len(groups) < len(hits.queries):
        notes.append(
            f"The sheet has room for {count:,} of {len(hits):,} hits; html shows them all."
        )

    rows = {q: max(math.ceil(len(found) / across), q in examples) for q, found in shown.items()}
    heights = [_HEADING + count * (_HEIGHT + _CAPTION) + _GAP for count in rows.values()]
    width = 2 * _MARGIN + (across + indent) * (_WIDTH + _GAP) - _GAP
    sheet = Image.new("RGB", (width, sum(heights) + _MARGIN), _PAPER)
    top = _MARGIN - 8
    for (query, found), height in zip(shown.items(), heights, strict=True):
        total = count_matches(len(groups[query]))
        _heading(sheet, top, query, total if found == groups[query] else f"{len(found)} of {total}")
        if query in examples:
            _example(sheet, _MARGIN, top + _HEADING, examples[query])
        for place, hit in enumerate(found):
            row, column = divmod(place, across)
            x = _MARGIN + (column + indent) * (_WIDTH + _GAP)
            y = top + _HEADING + row * (_HEIGHT + _CAPTION)
            _mount(sheet, x, y, tiles.get(hit), _MAT)
            if hit.verified:
                _badge(sheet, x + 6, y + 6, "same")
            _caption(sheet, x, y + _HEIGHT, place + 1, hit)
        top += height

    return sealed(encoded(sheet, format, quality=90, subsampling=0, compress_level=2))


def _boxed(view: Closeup) -> Image.Image:
    """Return the view with its hit outlined, and dimmed outside it."""
    left, top, right, bottom = (round(side) for side in view.box.corners)
    right, bottom = max(right - 1, left), max(bottom - 1, top)
    corners = view.corners or ((left, top), (right, top), (right, bottom), (left, bottom))
    inside = Image.new("1", view.image.size)
    ImageDraw.Draw(inside).polygon(corners, fill=1)
    tile = Image.composite(view.image, view.image.point(lambda level: level * 0.72), inside)
    # The line lies outside, unless the hit reaches the tile's edge.
    ImageDraw.Draw(tile).line([*corners, *corners[:2]], _ACCENT, 6, "curve")
    if min(left, top, tile.width - 1 - right, tile.height - 1 - bottom) >= 3:
        tile.paste(view.image, mask=inside)
    return tile


def _badge(sheet: Image.Image, x: int, y: int, text: str) -> None:
    draw, font = ImageDraw.Draw(sheet), _font(12, bold=True)
    draw.rounded_rectangle((x, y, x + font.getlength(text) + 14, y + 19), 4, _ACCENT)
    draw.text((x + 7, y + 14), text, _INK, font, "ls")


def _heading(sheet: Image.Image, top: int, query: str, count: str) -> None:
    draw, right = ImageDraw.Draw(sheet), sheet.width - _MARGIN
    font = _font(20, bold=True)
    draw.text((_MARGIN, top + 24), _elided(query, font, right - 260), _INK, font, "ls")
    draw.text((right, top + 24), count, _FAINT, _font(14), "rs")
    draw.line((_MARGIN, top + 35, right - 1, top + 35), _RULE)


def _example(sheet: Image.Image, x: int, y: int, example: Image.Image) -> None:
    _mount(sheet, x, y, fitted(example, (_WIDTH - 32, _HEIGHT - 32)), _INK)
    ImageDraw.Draw(sheet).text((x, y + _HEIGHT + 21), "Query", _INK, _font(14, bold=True), "ls")


def _mount(sheet: Image.Image, x: int, y: int, image: Image.Image | None, mat: str) -> None:
    tile = Image.new("RGB", _TILE, mat)
    if image:
        tile.paste(image, ((_WIDTH - image.width) // 2, (_HEIGHT - image.height) // 2))
    else:
        middle = (_WIDTH / 2, _HEIGHT / 2)
        ImageDraw.Draw(tile).text(middle, "original not available", _FAINT, _font(14), "mm")
    sheet.paste(tile, (x, y))


def _caption(sheet: Image.Image, x: int, y: int, rank: int, hit: Hit) -> None:
    draw, bold, plain = ImageDraw.Draw(sheet), _font(14, bold=True), _font(14)
    score = f"{hit.score:.3f}"
    indent = round(bold.getlength(str(rank))) + 8
    room = _WIDTH - indent - plain.getlength(score) - 10
    draw.text((x, y + 21), str(rank), _INK, bold, "ls")
    draw.text((x + indent, y + 21), _elided(hit.image, plain, room), _INK, plain, "ls")
    draw.text((x + _WIDTH, y + 21), score, _FAINT, plain, "rs")
    others = (remark for remark in remarks(hit) if remark != "same")
    # The catalogue's first columns matter most, so that line loses its end.
    fields = _elided(field_summary(hit)[::-1], _font(12), _WIDTH - indent)[::-1]
    lines = filter(None, [_elided(" · ".join(others), _font(12), _WIDTH - indent), fields])
    for number, line in enumerate(lines):
        draw.text((x + indent, y + 38 + 14 * number), line, _FAINT, _font(12), "ls")


def _elided(text: str, font: ImageFont.FreeTypeFont, room: float) -> str:
    """Return the text, or as much of its end as fits: that is where names differ."""
    text = printable(text)
    if font.getlength(text) <= room:
        return text
    start = bisect_left(
        range(len(text)), True, key=lambda n: font.getlength(f"…{text[n:]}") <= room
    )
    return f"…{text[start:]}"


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Return DejaVu Sans, which matplotlib ships, without the wait for importing matplotlib."""
    name = f"DejaVuSans{'-Bold' if bold else ''}.ttf"
    return ImageFont.truetype(bundled("matplotlib", name), size)
