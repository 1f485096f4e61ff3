"""From a scan's windows to candidates, and from candidates to the separate matches among them."""

from collections.abc import Sequence

import numpy as np

from lookalike.compute.suppression import suppress
from lookalike.core.arrays import Doubles, Flags, Table
from lookalike.core.boxes import overlaps
from lookalike.core.candidates import CANDIDATE, WINDOW, groups, picture_keys, set_poses
from lookalike.interfaces.searcher import Probe
from lookalike.store.layer import Layer
from lookalike.store.segment import COLUMNS, ROWS

OVERLAP = 0.3
_NESTED = 0.8  # of the smaller box


def boxes_of(layer: Layer, probes: Sequence[Probe], windows: Table) -> Doubles:
    """Return (n, 4) boxes round the windows' objects, in the pictures' pixels and unclipped."""
    shapes = np.array([probe.template.shape for probe in probes])[windows["probe"], ::-1]
    extents = np.array([probe.extent for probe in probes])[windows["probe"], ::-1]
    pixels_per_cell = layer.sizes(windows)
    for number, at in groups(windows["segment"]):
        levels = layer.segments[number].levels[windows["level"][at]]
        pixels_per_cell[at] /= levels[:, [COLUMNS, ROWS]]
    corners = np.stack([windows["x"], windows["y"]], axis=1)
    steps = np.stack([windows["x_step"], windows["y_step"]], axis=1)
    cells = np.hstack([corners + (shapes - extents) / 2 * steps, extents * steps])
    return np.asarray(cells * np.tile(pixels_per_cell, 2))


def candidates_of(layer: Layer, probes: Sequence[Probe], aspect: float, windows: Table) -> Table:
    """Return windows as candidates. `aspect` is the width of the query's box over its height."""
    angles, mirrored = np.array([(probe.angle, probe.mirrored) for probe in probes]).T
    cosines, sines = np.cos(np.radians(angles)), np.sin(np.radians(angles))
    across = aspect * (1 - 2 * mirrored)
    poses = [[across * cosines, sines, 0 * sines], [-across * sines, cosines, 0 * sines]]
    set_poses(posed := np.zeros(len(probes), CANDIDATE), np.moveaxis(np.array(poses), -1, 0))
    posed["angle"] = angles
    candidates = posed.take(windows["probe"])
    candidates[list(WINDOW.names or ())] = windows
    candidates["box"] = boxes_of(layer, probes, windows)
    return candidates


def best_first(candidates: Table) -> Table:
    """Return candidates by falling score. Ties keep their order."""
    return candidates.take(np.argsort(-candidates["score"], kind="stable"))


def separate(candidates: Table, limit: int) -> Table:
    """Return, best first, up to `limit` candidates a picture that hardly overlap."""
    keys = picture_keys(candidates)
    return candidates.take(suppress(candidates["box"], candidates["score"], OVERLAP, limit, keys))


def nested(ranked: Table) -> Flags:
    """Return which candidates lie mostly inside a better one of their picture, or round it."""
    found = np.zeros(len(ranked), np.bool_)
    for _, at in groups(picture_keys(ranked)):
        boxes = ranked["box"][at]
        areas, ious = boxes[:, 2:].prod(axis=1), overlaps(boxes, boxes)
        shared = ious / (1 + ious) * np.add.outer(areas, areas)
        found[at] = np.triu(shared > _NESTED * np.minimum.outer(areas, areas), 1).any(axis=0)
    return found


def in_pictures(rows: Table, others: Table, *, invert: bool = False) -> Table:
    """Return the windows or candidates that lie in the same pictures as others, or do not."""
    return rows.compress(np.isin(picture_keys(rows), picture_keys(others), invert=invert))
