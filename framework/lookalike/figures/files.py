"""Write figures as pictures that are known for ours, and never over a user's."""

import os
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path

import imagecodecs
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from lookalike.core.errors import LookalikeError
from lookalike.output import writer
from lookalike.pictures.seal import sealed


def as_png(figure: Figure) -> bytes:
    """Return a PNG, marked so that it is never indexed."""
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        canvas.draw()  # type: ignore[no-untyped-call]
    pixels = np.asarray(canvas.buffer_rgba())  # type: ignore[no-untyped-call]
    # Pillow would try every filter on every row, which takes longer than the drawing.
    return sealed(bytes(imagecodecs.png_encode(pixels, level=1, filter=imagecodecs.PNG.FILTER.SUB)))


def save_figure(figure: Figure, output: str | os.PathLike[str], *, force: bool = False) -> None:
    """Write one PNG file. With `force`, it also replaces a figure that has been edited."""
    output = Path(output).expanduser()
    if output.suffix.lower() != ".png":
        raise LookalikeError(f"The name {output} does not suit a figure. End it in .png.")
    writer.write_file(output, as_png(figure), force=force)


def save_figures(
    figures: Mapping[str, Figure],
    folder: str | os.PathLike[str],
    others: Mapping[str, bytes] | None = None,
    *,
    force: bool = False,
    reading: Collection[Path] = (),
) -> None:
    """Write NAME.png for each figure, and any other files, in place of our earlier ones."""
    files = {f"{name}.png": as_png(figure) for name, figure in figures.items()}
    files.update(others or {})
    writer.write_folder(Path(folder).expanduser(), files.items(), force=force, reading=reading)
