"""From a picture to its few best windows."""

import numpy as np

from lookalike import Bytes, Doubles, Floats, Ints, LookalikeError, kernel

from .bayes import Parameters, shipped
from .cues import as_boxes

OVERLAP = 0.4


def propose(
    pixels: Bytes,
    count: int = 25,
    *,
    overlap: float = OVERLAP,
    parameters: Parameters | None = None,
) -> tuple[Doubles, Doubles]:
    """Return up to `count` boxes that are likely to hold an object, best first, and their scores.

    pixels : (rows, columns, 3) uint8 RGB, of any size
    overlap : the most intersection over union that two of the boxes may have
    Boxes are (n, 4) x, y, width, height in fractions of the picture. Scores are (n,), 0 to 1.
    """
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise LookalikeError(
            f"Objectness needs (rows, columns, 3) uint8 pixels; got {pixels.shape} {pixels.dtype}."
            " Use read_picture to convert them."
        )
    if count < 1:
        raise LookalikeError(f"count must be 1 or more; got {count}.")
    if not 0 <= overlap < 1:
        raise LookalikeError(f"overlap must be at least 0 and under 1; got {overlap}.")
    parameters = parameters or shipped()
    log_odds = parameters.log_odds(pixels)
    kept = best_apart(parameters.windows, log_odds, count, float(overlap))
    return as_boxes(parameters.windows[kept]), 1 / (1 + np.exp(-log_odds[kept], dtype=np.float64))


@kernel
def best_apart(windows: Bytes, scores: Floats, count: int, overlap: float) -> Ints:
    """Return the rows that `lookalike.suppress` keeps, without sorting and without the GIL."""
    corners = windows.T.astype(np.int32).copy()
    left, top, right, bottom = corners[0], corners[1], corners[2], corners[3]
    areas = (right - left) * (bottom - top)
    waiting = scores.copy()
    kept = np.empty(min(count, len(windows)), np.int64)
    for rank in range(len(kept)):
        best = kept[rank] = np.argmax(waiting)
        if waiting[best] == -np.inf:
            return kept[:rank]
        x0, y0, x1, y1, area = left[best], top[best], right[best], bottom[best], areas[best]
        for row in range(len(waiting)):
            across = max(min(right[row], x1) - max(left[row], x0), 0)
            down = max(min(bottom[row], y1) - max(top[row], y0), 0)
            if across * down > overlap * (areas[row] + area - across * down):
                waiting[row] = -np.inf
    return kept
