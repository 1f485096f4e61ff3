"""The look that all figures share. Nothing here touches pyplot's global state."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lookalike.output.names import printable

CHANCE = "#777777"
DPI = 130
_LETTERS_AN_INCH = 11
_TITLE, _CAPTION, _GAP, _SCALE = 0.4, 0.32, 0.1, 0.95  # inches


def plain(text: str) -> str:
    """Return a user's text so that matplotlib shows it as it is, and never as a formula."""
    return printable(text).replace("$", r"\$")


def canvas(width: float, height: float, title: str, *, fixed: bool = False) -> Figure:
    """Return an empty figure of so many inches.

    fixed : whether the caller places its axes. Finding their places takes as long as drawing them.
    """
    figure = Figure(
        (width, height), dpi=DPI, layout=None if fixed else "constrained", facecolor="white"
    )
    lines = textwrap.fill(plain(title), int(width * _LETTERS_AN_INCH))
    figure.suptitle(lines, fontsize=12, **({"y": 1 - 0.08 / height} if fixed else {}))
    return figure


def grid(
    title: str, rows: int, columns: int, size: tuple[int, int], inches: float, scale: bool = False
) -> tuple[Figure, list[Axes]]:
    """Return a figure with axes for pictures of this shape, each so many inches long.

    scale : whether narrow axes for a colour scale come last
    """
    width, height = (inches * side / max(size) for side in size)
    width, height = max(width, 2.1, 5 / columns), max(height, 1.6 / rows * scale)
    across = columns * (width + _GAP) + _GAP + _SCALE * scale
    down = _TITLE + rows * (height + _CAPTION) + _GAP
    places = [
        (_GAP + column * (width + _GAP), _GAP + row * (height + _CAPTION), width, height)
        for row in reversed(range(rows))
        for column in range(columns)
    ]
    places += [(across - _SCALE, 2 * _GAP, 0.14, down - _TITLE - _CAPTION - 3 * _GAP)] * scale
    figure = canvas(across, down, title, fixed=True)
    shares = ((x / across, y / down, w / across, h / down) for x, y, w, h in places)
    return figure, list(map(figure.add_axes, shares))


def chart(axes: Axes, across: str, up: str) -> Axes:
    """Dress axes for a line chart."""
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    return axes


def panel(axes: Axes, title: str) -> Axes:
    """Dress axes for a picture."""
    axes.set_title(plain(title), fontsize=10, y=1)
    axes.set_axis_off()
    return axes
