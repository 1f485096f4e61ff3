"""Lay one picture on another: an affine pose, and a bend for perspective and warped paper."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from lookalike.core.arrays import Bytes, Doubles, Flags, Floats
from lookalike.core.boxes import Box
from lookalike.pictures.reader import Picture

Size = tuple[int, int]
Mapping = Callable[[Doubles, Doubles], Doubles]
"""From m x's and n y's of the query's picture to the (n, m, 2) places that they have in another."""

_KNOTS = 9
"""Along each side of the bend's grid of cubic B-splines."""
_MESH = 24  # quadrilaterals along each side, within which a mapping is taken as bilinear
_COARSEST = 32
_STEPS = 8
_SETTLED = 0.03  # pixels
_STIFFNESS = 0.02
"""The weight of the bend's curvature, against the mean evidence at a knot."""


@dataclass(frozen=True, eq=False)
class Warp:
    """A `Mapping`: a point is moved by the bend, and then by the pose."""

    frame: Box
    pose: Doubles
    """(3, 2), which multiplies (x, y, 1)."""
    bend: Doubles
    """(2, knots, knots): moves across and down, in pixels of the query's picture."""

    @classmethod
    def affine(cls, frame: Box, pose: Doubles) -> "Warp":
        """Return one that does not bend."""
        return cls(frame, pose, np.zeros((2, _KNOTS, _KNOTS)))

    def __call__(self, xs: Doubles, ys: Doubles) -> Doubles:
        x, y, width, height = self.frame
        moves = _splines((ys - y) / height) @ self.bend @ _splines((xs - x) / width).T
        points = np.stack([xs + moves[0], ys[:, np.newaxis] + moves[1]], axis=-1)
        return np.asarray(points @ self.pose[:2] + self.pose[2])


def _splines(shares: Doubles) -> Doubles:
    """Return (n, knots): each cubic B-spline at n places from 0 to 1."""
    away = abs(shares.clip(0, 1)[:, np.newaxis] * (_KNOTS - 3) + 1 - np.arange(_KNOTS))
    return np.asarray((np.maximum(2 - away, 0) ** 3 - 4 * np.maximum(1 - away, 0) ** 3) / 6)


def mesh_of(mapping: Mapping, region: Box, size: Size) -> tuple[list[int], list[int], Doubles]:
    """Return some columns and rows of a picture of a region, and where their crossings lie."""
    columns, rows = (np.unique(np.linspace(0, side, _MESH + 1).astype(int)) for side in size)
    xs, ys = region.x + columns * region.width / size[0], region.y + rows * region.height / size[1]
    return columns.tolist(), rows.tolist(), mapping(xs, ys)


def sampled(picture: Picture, mapping: Mapping, region: Box, size: Size) -> Bytes:
    """Return (rows, columns, 4): what a picture shows of a region, opaque where it shows any."""
    columns, rows, points = mesh_of(mapping, region, size)
    image, part = Image.fromarray(picture.pixels), picture.part or Box(0, 0, *picture.size)
    points = (points - part[:2]) * np.divide(image.size, part[2:])
    step = min(
        math.dist(points[0, 0], end) / side
        for end, side in zip((points[0, -1], points[-1, 0]), size, strict=True)
    )
    if step > 1.1:  # or fine lines would alias
        smaller = max(round(image.width / step), 1), max(round(image.height / step), 1)
        points *= np.divide(smaller, image.size)
        image = image.resize(smaller, Image.Resampling.LANCZOS)
    quads = np.concatenate([points[:-1, :-1], points[1:, :-1], points[1:, 1:], points[:-1, 1:]], 2)
    mesh = [
        ((columns[column], rows[row], columns[column + 1], rows[row + 1]), quad)
        for row, line in enumerate(quads.tolist())
        for column, quad in enumerate(line)
    ]
    image.putalpha(255)
    return np.asarray(image.transform(size, Image.Transform.MESH, mesh, Image.Resampling.BICUBIC))


def lightness(pixels: Bytes) -> Floats:
    """Return the mean of the colours, from 0 to 1. What is missing is like what is nearest."""
    grey, missing = pixels[..., :3] @ np.full(3, 1 / 765, np.float32), pixels[..., 3] < 255
    if missing.any() and not missing.all():
        grey = grey[tuple(ndimage.distance_transform_edt(missing, None, False, True))]
    return np.asarray(grey)


class Fit(NamedTuple):
    """How a hit lies on its query."""

    warp: Warp
    correlation: float
    """Of their fine detail. It is below zero for a negative."""
    spread: float
    """Pixels of the query by which the hit's strokes are thicker on each side."""


def registered(query: Picture, hit: Picture, warp: Warp, size: Size) -> Fit:
    """Improve a warp by robust Gauss-Newton steps, at sizes that double up to `size`."""
    halvings, fit = max(int(math.log2(math.sqrt(math.prod(size)) / _COARSEST)), 1), Fit(warp, 0, 0)
    for level in range(halvings, -1, -1):
        scaled = (max(size[0] >> level, 8), max(size[1] >> level, 8))
        pixels = sampled(query, Warp.affine(warp.frame, np.eye(3, 2)), warp.frame, scaled)
        fit = _improved(fit, pixels, hit, bends=level < min(halvings, 2))
    return fit


def _improved(fit: Fit, query: Bytes, hit: Picture, bends: bool) -> Fit:
    warp, size, own = fit.warp, (query.shape[1], query.shape[0]), lightness(query)
    cell = np.divide(warp.frame[2:], size).reshape(2, 1, 1)
    across, down = (_splines((np.arange(side) + 0.5) / side) for side in size)
    # Left to itself, the fit would lay a thin stroke on one edge of a thick one.
    spreads = fit.spread / cell.mean() + np.array([0, -0.4, 0.4, -0.8, 0.8] if bends else [0])
    stiffness = _STIFFNESS if bends else 1000 * _STIFFNESS
    for _ in range(_STEPS):
        pixels = sampled(hit, warp, warp.frame, size)
        other, shared = lightness(pixels), (query[..., 3] & pixels[..., 3]) == 255
        pairs = [(_detail(own, spread), _detail(other, -spread)) for spread in spreads]
        correlations = [_correlation(wanted[shared], seen[shared]) for wanted, seen in pairs]
        best = int(np.abs(correlations).argmax())
        (wanted, seen), spreads, correlation = pairs[best], spreads[[best]], correlations[best]
        if not correlation:
            break
        seen *= math.copysign(1, correlation)
        moves = _step(wanted, seen, shared, across, down, warp.bend / cell, stiffness)
        warp = replace(warp, bend=warp.bend + moves * cell)
        if abs(moves[:, 2:-2, 2:-2]).mean() < _SETTLED:
            break
    return Fit(warp, correlation, float(spreads[0] * cell.mean()))


def _detail(grey: Floats, spread: float) -> Floats:
    """Return fine detail at an even contrast, which depends on neither ink nor light.

    spread : pixels by which to thicken what is dark, if above zero
    """
    while spread > 0:
        grey = grey + float(min(spread, 1)) * (ndimage.minimum_filter(grey, 3) - grey)
        spread -= 1
    grey = ndimage.gaussian_filter(grey, 0.8)
    detail = grey - ndimage.uniform_filter(grey, 9)
    power = np.maximum(ndimage.uniform_filter(detail**2, 15), 0)
    return np.asarray(detail / np.sqrt(power + 0.2 * power.mean() + 1e-7))


def _correlation(first: Floats, second: Floats) -> float:
    return float(first @ second / max(math.sqrt((first @ first) * (second @ second)), 1e-9))


def _step(
    wanted: Floats,
    seen: Floats,
    shared: Flags,
    across: Doubles,
    down: Doubles,
    bend: Doubles,
    stiffness: float,
) -> Doubles:
    """Return the change to the bend, in pixels, that brings what is seen nearer what is wanted."""
    errors = wanted - seen
    # Where the two disagree, one has a mark of its own, which must not pull.
    unrest = np.maximum(ndimage.uniform_filter(errors**2, 5), 0)
    weights = shared / (1 + unrest / (2 * np.median(unrest[shared]) + 0.05)) ** 2
    slopes = np.gradient((wanted + seen) / 2)[::-1]
    # The splines are separable, and so are the sums over pixels.
    x_pairs, y_pairs = (np.einsum("ni,nj->nij", s, s).reshape(len(s), -1) for s in (across, down))

    def block(first: Floats, second: Floats) -> Doubles:
        sums = (y_pairs.T @ (weights * first * second) @ x_pairs).reshape((_KNOTS,) * 4)
        return np.asarray(sums.swapaxes(1, 2).reshape(_KNOTS**2, -1))

    normal = np.block([[block(first, second) for second in slopes] for first in slopes])
    pulls = np.ravel([down.T @ (weights * slope * errors) @ across for slope in slopes])
    evidence = np.trace(normal) / len(normal) + 1e-9
    penalty = stiffness * evidence * np.kron(np.eye(2), _curvature())
    damping = 1e-3 * evidence * np.eye(len(normal))  # parallel lines do not say how far to slide
    moves = np.linalg.solve(normal + penalty + damping, pulls - penalty @ bend.ravel())
    return np.asarray(moves.reshape(bend.shape))


def _curvature() -> Doubles:
    """Return the quadratic form of a thin plate on the knots, which is zero for affine moves."""
    same, slope, curve = (np.diff(np.eye(_KNOTS), order, axis=0) for order in range(3))
    terms = np.vstack([np.kron(same, curve), np.kron(curve, same), 2**0.5 * np.kron(slope, slope)])
    return np.asarray(terms.T @ terms)
