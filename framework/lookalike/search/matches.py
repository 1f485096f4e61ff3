"""From scored windows to matches: boxes in pixels, with overlaps suppressed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lookalike.compute.suppression import suppress
from lookalike.core.arrays import Doubles, Ints, Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import groups, picture_keys
from lookalike.interfaces.searcher import Probe, Quota
from lookalike.search.scanner import Scanner
from lookalike.store.snapshot import Snapshot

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
        levels = segment.levels[windows["level"][at]]
        pictures = segment.pictures[windows["picture"][at]]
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


class Matches(NamedTuple):
    """Windows with their final scores, and their (n, 4) boxes in their pictures' pixels."""

    windows: Table
    boxes: Doubles

    def at(self, rows: Ints | slice) -> "Matches":
        """Return some of them."""
        return Matches(self.windows[rows], self.boxes[rows])

    def separate(self, limit: int) -> Ints:
        """Return the rows, best first, of up to `limit` boxes a picture that hardly overlap."""
        return suppress(
            self.boxes, self.windows["score"], OVERLAP, limit, picture_keys(self.windows)
        )


def every_match(
    scanner: Scanner,
    probes: Sequence[Probe],
    best: Matches,
    limit: int,
    least: float,
    judge: Callable[[Table], Matches],
) -> list[Matches]:
    """Return, for each picture's best match, up to `limit` separate ones that score `least`.

    judge : turns a picture's windows, best first, into matches
    A picture is scanned again with a longer shortlist for as long as matches come from far down it.
    """
    keys = picture_keys(best.windows).tolist()
    found = {key: best.at(slice(at, at + 1)) for at, key in enumerate(keys)}
    keep = _WINDOWS_A_MATCH * min(limit, 4)
    open_pictures = best.windows[best.windows["score"] >= least]
    while len(open_pictures) and keep <= _MOST_WINDOWS:
        windows = scanner.within(open_pictures).best(
            probes, Quota(keep, keep * len(open_pictures))
        )[0]
        unfinished = []
        for key, at in groups(picture_keys(windows)):
            matches = judge(windows[at])
            good = matches.at(np.flatnonzero(matches.windows["score"] >= least))
            if len(good.windows):
                found[key] = good.at(good.separate(limit))
            crowded = (
                len(found[key].windows) * _WINDOWS_A_MATCH > 2 * keep
                or len(good.windows) > len(matches.windows) / 4
            )
            if len(at) == keep and crowded and len(found[key].windows) < limit:
                unfinished.append(at[0])
        keep, open_pictures = 4 * keep, windows[unfinished]
    return [found[key] for key in keys]
