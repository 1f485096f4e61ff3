"""A comparison as a figure, in which each pixel of the originals has a pixel of its own."""

from matplotlib.figure import Figure

from lookalike.core.hits import Hit
from lookalike.core.queries import Query
from lookalike.figures.canvas import DPI, canvas, plain
from lookalike.formats.tables import remarks

_LEAST_SIDE, _LEAST_ROOM = 600, 480
_TITLE, _CAPTION, _GAP = 50, 40, 14  # pixels


def side_by_side(query: Query, hit: Hit) -> Figure:
    """Return the query, the hit and their difference: in a row, or if they are wide in a column."""
    from lookalike.comparison.pair import Comparison

    comparison = Comparison(query, hit)
    is_small = comparison.zoom * max(comparison.box[2:]) < _LEAST_SIDE
    overlay = comparison.render(side=_LEAST_SIDE if is_small else None)
    rows, columns = overlay.change.shape
    down, across = (3, 1) if columns > 1.7 * rows else (1, 3)
    room = max(columns, _LEAST_ROOM) + _GAP
    width, height = across * room + _GAP, _TITLE + down * (rows + _CAPTION) + _GAP
    figure = canvas(width / DPI, height / DPI, "A hit, laid on the query", fixed=True)
    name = hit.image if len(hit.image) < 32 else f"…{hit.image[-30:]}"
    panels = (
        ("query", overlay.query),
        (", ".join([name, *remarks(hit)]), overlay.hit),
        ("red: only in the query; blue: only in the hit", overlay.difference),
    )
    for place, (caption, pixels) in enumerate(panels):
        x, y = _GAP + place % across * room, _GAP + (down - 1 - place // across) * (rows + _CAPTION)
        figure.figimage(pixels, x, y, origin="upper")
        figure.text(x / width, (y + rows + 10) / height, plain(caption), fontsize=10)
    return figure
