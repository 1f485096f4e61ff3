"""The look that all figures share. Nothing here touches pyplot's global state."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lookalike.output.names import printable

CHANCE = "#777777"
_LETTERS_AN_INCH = 11


def plain(text: str) -> str:
    """Return a user's text so that matplotlib shows it as it is, and never as a formula."""
    return printable(text).replace("$", r"\$")


def canvas(width: float, height: float, title: str) -> Figure:
    """Return an empty figure of so many inches."""
    figure = Figure((width, height), dpi=130, layout="constrained", facecolor="white")
    figure.suptitle(textwrap.fill(plain(title), int(width * _LETTERS_AN_INCH)), fontsize=12)
    return figure


def chart(axes: Axes, across: str, up: str) -> Axes:
    """Dress axes for a line chart."""
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    return axes


def panel(axes: Axes, title: str) -> Axes:
    """Dress axes for a picture."""
    axes.set_title(plain(title), fontsize=10)
    axes.set_axis_off()
    return axes
