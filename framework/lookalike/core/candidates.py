"""Windows of cells, and candidates: the tables that pass between the stages of a search."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookalike.core.arrays import Doubles, Ints, Table

WINDOW = np.dtype(
    [(name, np.int32) for name in ("probe", "segment", "picture", "level")]
    + [(name, np.float32) for name in ("y", "x", "y_step", "x_step", "score")]
)
CANDIDATE = np.dtype(
    [
        *WINDOW.descr,
        ("source", np.int32),  # which of the search's features and matchers proposed it
        ("example", np.int32),  # the positive example that its pose starts from
        ("support", np.float32),  # a matcher's evidence, such as keypoints that agree
        ("confidence", np.float64),  # the chance that it is right, once a search has judged it
        ("box", np.float64, (4,)),
        ("frame", np.float64, (2, 3)),  # the pose in shares of the box, so it follows the box
        ("angle", np.float64),
        ("mirrored", np.bool_),
        ("verified", np.bool_),
    ],
    align=True,
)
UNIT_SQUARE = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
"""The query box's corners, clockwise from its top left."""


def make_windows(
    probe: ArrayLike,
    level: ArrayLike,
    y: ArrayLike,
    x: ArrayLike,
    score: ArrayLike,
    steps: tuple[ArrayLike, ArrayLike] = (1, 1),
) -> Table:
    """Return a shortlist, with one row for each score.

    probe, level : positions in the batch's probes and the segment's levels
    y, x : the top left corner, in cells; negative where the window overhangs the picture
    steps : the level's cells to one of the template's, down and across, for a warped window
    """
    windows = np.zeros(np.size(score), WINDOW)
    windows["probe"], windows["level"], windows["score"] = probe, level, score
    windows["y"], windows["x"], windows["y_step"], windows["x_step"] = y, x, *steps
    return windows


def make_candidates(
    picture: ArrayLike,
    poses: ArrayLike,
    score: ArrayLike,
    support: ArrayLike = 0,
    example: ArrayLike = 0,
) -> Table:
    """Return a matcher's proposals, with one row for each score.

    picture : positions in the segment
    poses : (n, 2, 3), as `poses_of` gives them
    """
    candidates = np.zeros(np.size(score), CANDIDATE)
    candidates["picture"], candidates["score"], candidates["probe"] = picture, score, -1
    candidates["support"], candidates["example"] = support, example
    set_poses(candidates, poses)
    return candidates


def poses_of(candidates: Table) -> Doubles:
    """Return (n, 2, 3) affine maps from the query's box to the pictures' pixels.

    The point u of the way across the box and v of the way down lies at pose @ (u, v, 1).
    """
    boxes = candidates["box"][..., np.newaxis]
    poses = candidates["frame"] * boxes[..., 2:, :]
    poses[..., 2:] += boxes[..., :2, :]
    return np.asarray(poses)


def set_poses(candidates: Table, poses: ArrayLike, outline: ArrayLike = UNIT_SQUARE) -> None:
    """Give candidates new poses, with the boxes, angles and mirrorings that follow from them.

    outline : (k, 2) points u, v that a box must enclose, if the thing does not fill the query's
    """
    maps = np.asarray(poses, np.float64).reshape(-1, 2, 3)
    points = mapped(maps, outline)
    starts, sides = points.min(axis=1), np.maximum(np.ptp(points, axis=1), 1e-6)
    candidates["box"] = np.hstack([starts, sides])
    frames = maps.copy()
    frames[..., 2] -= starts
    candidates["frame"] = frames / sides[..., np.newaxis]
    # The axes as complex numbers, y up. Under a shear each is turned differently, so take the mean.
    across, down = (maps[:, 0, axis] - 1j * maps[:, 1, axis] for axis in (0, 1))
    mirrored = (across.conj() * down).imag > 0
    turn = np.where(mirrored, -across, across) * np.abs(down) + 1j * down * np.abs(across)
    candidates["mirrored"], candidates["angle"] = mirrored, np.degrees(np.angle(turn)) % 360


def mapped(poses: Doubles, points: ArrayLike = UNIT_SQUARE) -> Doubles:
    """Return (n, k, 2): where each of n poses puts k points of the query's box."""
    linear = poses[..., :2].swapaxes(-1, -2)
    return np.asarray(np.asarray(points) @ linear + poses[..., np.newaxis, :, 2])


def picture_keys(rows: Table) -> Ints:
    """Return a number for each window or candidate that is the same within a picture."""
    return np.asarray(rows["segment"].astype(np.int64) << 32 | rows["picture"])


def joined(tables: Iterable[Table], dtype: np.dtype[Any] = WINDOW) -> Table:
    """Concatenate as raw bytes, which is many times quicker than field by field."""
    raw = [np.ascontiguousarray(table).view(np.uint8) for table in tables]
    return np.concatenate([np.empty(0, np.uint8), *raw]).view(dtype)


def groups(labels: NDArray[np.integer]) -> Iterator[tuple[int, Ints]]:
    """Yield each distinct label, rising, with the positions that have it, in order."""
    if len(labels):
        order = np.argsort(labels, kind="stable")
        for at in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            yield int(labels[at[0]]), at
