"""From scored windows to matches: boxes in pixels, with overlaps suppressed."""

from collections.abc import Sequence

import numpy as np

from lookalike.arrays import Doubles, Table
from lookalike.boxes import Box, suppress
from lookalike.index.snapshot import Snapshot
from lookalike.search.scanner import Scanner, picture_keys
from lookalike.search.scope import groups
from lookalike.searcher import Probe, Quota

OVERLAP = 0.3
_WINDOWS_A_MATCH = 64  # a strong match is seen from many nearby places and scales
_MOST_WINDOWS = 1 << 18


def boxes_of(snapshot: Snapshot, probes: Sequence[Probe], windows: Table) -> Doubles:
    """Return (n, 4) boxes round the windows' objects, in the pictures' pixels and unclipped."""
    shapes = np.array([probe.template.shape for probe in probes])[windows["probe"], ::-1]
    extents = np.array([probe.extent for probe in probes])[windows["probe"], ::-1]
    pixels_per_cell = np.empty((len(windows), 2))
    for number, at in groups(windows["segment"]):
        segment = snapshot.segments[number]
        levels, pictures = (
            segment.levels[windows["level"][at]],
            segment.pictures[windows["picture"][at]],
        )
        pixels_per_cell[at] = (
            np.stack([pictures["width"], pictures["height"]], 1) / levels[:, 2:0:-1]
        )
    corners = np.stack([windows["x"], windows["y"]], axis=1)
    steps = np.stack([windows["x_step"], windows["y_step"]], axis=1)
    cells = np.hstack([corners + (shapes - extents) / 2 * steps, extents * steps])
    return np.asarray(cells * np.tile(pixels_per_cell, 2))


def whole_pixels(box: Sequence[float], size: tuple[int, int]) -> Box:
    """Return the nearest box of whole pixels that is inside a picture, and not empty."""
    left, top, right, bottom = map(round, Box(*box).clipped(*size).corners)
    left, top = min(left, size[0] - 1), min(top, size[1] - 1)
    return Box(left, top, max(right - left, 1), max(bottom - top, 1))


def every_match(
    scanner: Scanner, probes: Sequence[Probe], best: Table, limit: int, least: float
) -> list[Table]:
    """Return, for each picture's best window, up to `limit` separate matches scoring `least`.

    A picture is scanned again with a longer shortlist for as long as the end of its shortlist
    still holds windows that count.
    """
    snapshot, keys = scanner.scope.snapshot, picture_keys(best).tolist()
    found = {key: best[at : at + 1] for at, key in enumerate(keys)}
    keep, open_pictures = _WINDOWS_A_MATCH * min(limit, 4), best[best["score"] >= least]
    while len(open_pictures) and keep <= _MOST_WINDOWS:
        windows = scanner.within(open_pictures).best(
            probes, Quota(keep, keep * len(open_pictures))
        )[0]
        unfinished = []
        for key, at in groups(picture_keys(windows)):
            good = windows[at[windows["score"][at] >= least]]
            if len(good):
                found[key] = good[
                    suppress(boxes_of(snapshot, probes, good), good["score"], OVERLAP, limit)
                ]
            if len(at) == keep and len(good) > keep // 4 and len(found[key]) < limit:
                unfinished.append(at[0])
        keep, open_pictures = 4 * keep, windows[unfinished]
    return [found[key] for key in keys]
