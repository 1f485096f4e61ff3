"""Whether two pictures of one size differ by more than compressing and resampling explain."""

import numpy as np

from lookalike.compute.resizing import resize
from lookalike.core.arrays import Bytes, Floats

_LIGHTNESS = np.array([[0.3, 0.59, 0.11]], np.float32)
_COLOURS = np.array([[-0.17, -0.33, 0.5], [0.5, -0.42, -0.08]], np.float32)
_SLIP = 0.25  # of the contrast round a pixel: resampling moves and softens edges
_FAINTEST, _NOISE = 6, 8
"""A mark stands out by so many levels, and so many times the usual difference."""
_BOLD, _BOLD_COLOUR = 20, 9
"""However noisy the pictures are, so many levels are a mark."""
_SHARED_DETAIL = 0.5


def are_same(first: Bytes, second: Bytes) -> bool:
    """Return whether RGB pixels show the same detail, and neither has a mark that the other lacks.

    Both are shrunk and smoothed, their colours more so, as JPEG keeps less of those.
    """
    a, b = (_planes(each, 2, _LIGHTNESS) for each in (first, second))
    if _has_mark(a, b, _BOLD) or not _share_detail(a, b):
        return False
    return not _has_mark(_planes(first, 4, _COLOURS), _planes(second, 4, _COLOURS), _BOLD_COLOUR)


def _planes(pixels: Bytes, shrink: int, colours: Floats) -> Floats:
    rows, columns = (max(side // shrink, 5) for side in pixels.shape[:2])
    small = resize(pixels, rows, columns).reshape(-1, 3).astype(np.float32)
    planes = (colours / 16 @ small.T).reshape(-1, rows, columns)
    planes = planes[:, :-2] + 2 * planes[:, 1:-1] + planes[:, 2:]
    return np.asarray(planes[..., :-2] + 2 * planes[..., 1:-1] + planes[..., 2:])


def _has_mark(a: Floats, b: Floats, bold: float) -> bool:
    differences, means = np.abs(a - b)[:, 1:-1, 1:-1], (a + b) / 2
    contrast = _nearby(means, np.maximum) - _nearby(means, np.minimum)
    usual = np.sqrt(np.mean(differences**2))
    return bool((differences - _SLIP * contrast).max() > min(_FAINTEST + _NOISE * usual, bold))


def _nearby(planes: Floats, extreme: np.ufunc) -> Floats:
    """Return the least or the greatest in each 3 × 3 pixels."""
    planes = extreme(extreme(planes[:, :-2], planes[:, 1:-1]), planes[:, 2:])
    return np.asarray(extreme(extreme(planes[..., :-2], planes[..., 1:-1]), planes[..., 2:]))


def _share_detail(a: Floats, b: Floats) -> bool:
    """Two blank pages have no mark, but each has its own grain."""
    a, b = (2 * each[:, :-1, :-1] - each[:, 1:, :-1] - each[:, :-1, 1:] for each in (a, b))
    return bool(np.vdot(a, b) >= _SHARED_DETAIL * np.sqrt(np.vdot(a, a) * np.vdot(b, b)))
