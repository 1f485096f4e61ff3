"""How far a thing extends: where the pixels of its copies agree."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from PIL import Image
from scipy import ndimage

from lookalike.compute.resizing import resize
from lookalike.core.arrays import Bytes, Doubles, Flags, Floats
from lookalike.core.boxes import Box
from lookalike.core.candidates import mapped
from lookalike.discovery.collection import Collection

_SIDE = 128  # the root of the area at which copies are compared
_MARGIN, _WIDENINGS = 0.4, 3  # of a box's mean side; and how often it may prove too narrow
_BANDS = np.array([[0.25, 0.5, 0.25], [1, 0, -1], [-0.5, 1, -0.5]], np.float32)
"""Lightness and two opponent colours."""
_FINE, _WINDOW, _NOISE = 0.8, 9, 4.0
"""A band is a Gaussian less the mean over a window. Blank paper has so much variance in it."""
_AGREED, _CHANCE = 0.25, 0.35
"""Copies agree where n of them correlate by over the first, plus the second over √n."""
_BLUR = 3.5  # pixels by which agreement spreads beyond a thing
_LEAST_SHARE = 0.15  # of the box, in which they must agree
_CORNER, _CORNERS, _FRAME = 0.35, 0.04, 0.15
"""A corner agrees so well in its worst direction. So much of a thing is corners, and it ends
within so much of its length from them."""
_LINE, _LEAST_INK, _MOST_INK = 0.04, 0.2, 0.35
"""A line of print is under so much of its page's mean side. Round it lies so much of its own share
of ink, and ink covers no more than so much."""
_PIECE = 0.15  # of the area that agrees at the seed. A separate region of so much belongs to it.
_DIRECTIONS = np.exp(2j * np.pi * np.arange(180) / 180)
OUTLINE_POINTS = len(_DIRECTIONS[::5])
_UPRIGHT = 1.08  # an upright box is taken unless it is so much larger than a turned one


class Extent(NamedTuple):
    """A thing, in its clearest copy."""

    copy: int
    pose: Doubles
    """(3, 3), from shares of the least rectangle round it to that copy's picture."""
    outline: Doubles
    """(n, 2) points round it, in those shares."""


def box_pose(box: Box) -> Doubles:
    """Return the (3, 3) map from shares of a box to pixels."""
    return np.array([[box.width, 0, box.x], [0, box.height, box.y], [0, 0, 1]])


def enclosing(points: Doubles) -> Box:
    """Return the box round (n, 2) points."""
    return Box(*points.min(axis=0), *np.ptp(points, axis=0))


def view(
    collection: Collection, picture: int, pose: Doubles, size: tuple[int, int]
) -> Bytes | None:
    """Return RGB pixels of what a pose shows, and a fourth value that is 0 beyond the picture."""
    whole = collection.sizes[picture].tolist()
    region = enclosing(mapped(pose[:2])).grown(1).clipped(*whole)
    share = min(math.sqrt(math.prod(size) / abs(np.linalg.det(pose))), 1)
    if min(region[2:]) < 1:
        return None
    if (read := collection.originals.read(*collection.keys[picture], region, share)) is None:
        return None
    down, across = _slices(read.in_pixels(region))
    rows, columns, _ = (pixels := read.pixels[down, across]).shape
    if not pixels.size:
        return None
    from_crop = box_pose(Box(across.start, down.start, columns, rows))
    to_crop = np.linalg.inv(from_crop) @ box_pose(read.in_pixels(Box(0, 0, 1, 1)))
    if (shrink := share * region.width / columns) < 0.7:
        pixels = resize(pixels, math.ceil(rows * shrink), math.ceil(columns * shrink))
    image = Image.fromarray(pixels).convert("RGBX")
    matrix = np.diag([*image.size, 1]) @ to_crop @ pose / [*size, 1]
    affine = Image.Transform.AFFINE
    return np.asarray(image.transform(size, affine, matrix[:2].ravel(), Image.Resampling.BILINEAR))


def extent_of(
    collection: Collection, pictures: Sequence[int], maps: Doubles, box: Box
) -> Extent | None:
    """Return the thing that some pictures share in and round a box, if their pixels agree.

    maps : (n, 3, 3), from the box's coordinates to each picture. The first is the reference.
    """
    wider = box
    for widening in range(_WIDENINGS):
        wider = wider.grown(_MARGIN * math.sqrt(wider.width * wider.height))
        scale = _SIDE / math.sqrt(wider.width * wider.height)
        size = math.ceil(wider.width * scale), math.ceil(wider.height * scale)
        to_window = box_pose(wider) / [*size, 1]
        shown = [
            view(collection, *each, size)
            for each in zip(pictures, maps @ box_pose(wider), strict=True)
        ]
        read = [at for at, each in enumerate(shown) if each is not None]
        if len(read) < 2 or read[0]:
            return None
        details = np.stack([_detail(each) for each in shown if each is not None])
        seed = enclosing(mapped((np.linalg.inv(to_window) @ box_pose(box))[:2]))
        thing, goes_on = _agreed(details, seed)
        if not thing.any():
            return None
        y, x = np.nonzero(thing & ~ndimage.binary_erosion(thing))
        gap = min(x.min(), y.min(), size[0] - 1 - x.max(), size[1] - 1 - y.max())
        if gap > _BLUR and (widening or not goes_on):
            break
    inside = details[:, :, thing].reshape(len(details), -1)
    clarity = inside @ inside.sum(axis=0) - np.square(inside).sum(axis=1)
    resolved = np.minimum(np.abs(np.linalg.det(maps[read])) / scale**2, 1) ** 0.25
    copy = read[int(np.argmax(clarity * resolved))]
    points = x + 1j * y + (0.5 + 0.5j)
    hull = points[(points * _DIRECTIONS[::5, np.newaxis].conj()).real.argmax(axis=1)]
    hull -= _BLUR * _DIRECTIONS[::5]
    outline = mapped((maps[copy] @ to_window)[:2], np.column_stack([hull.real, hull.imag]))
    outline = outline.clip(0, collection.sizes[pictures[copy]])
    if np.ptp(outline, axis=0).min() < 1:
        return None
    pose = _least_rectangle(outline @ (1, 1j))
    is_thin = np.hypot(*pose[:2, :2]).min() < _LINE * math.sqrt(
        collection.sizes[pictures[copy]].prod()
    )
    if is_thin and _is_a_word(cast(Bytes, shown[copy]), thing):
        return None
    return Extent(copy, pose, mapped(np.linalg.inv(pose)[:2].astype(float), outline))


def _mean(planes: Floats) -> Floats:
    return np.asarray(ndimage.uniform_filter(planes, _WINDOW, axes=(-2, -1)))


def _detail(pixels: Bytes) -> Floats:
    """Return (3, rows, columns) bands of unit local variance, or less where they are blank."""
    planes = np.tensordot(_BANDS, pixels[..., :3], (1, 2))
    planes = ndimage.gaussian_filter(planes, _FINE, radius=2, axes=(1, 2))
    bands = (planes - _mean(planes)) * (_mean(pixels[..., 3].astype(np.float32)) > 254)
    return np.asarray(bands / np.sqrt(_mean(np.square(bands).sum(axis=0)) + _NOISE))


def _agreed(details: Floats, seed: Box) -> tuple[Flags, bool]:
    """Return the thing at a box, where the first copy agrees with the others.

    Also return whether much that agrees runs out of the window, so that the thing may go on.
    """
    own, others = details[0], details[1:].mean(axis=0)
    agreed = _mean((own * others).sum(axis=0)) > _AGREED + _CHANCE / math.sqrt(len(details) - 1)
    nothing = np.zeros_like(agreed)
    if agreed[_slices(seed)].sum() < _LEAST_SHARE * seed.width * seed.height:
        return nothing, False
    spread, count = ndimage.label(ndimage.maximum_filter(agreed, 3))
    labels = spread * agreed
    areas, within = (
        np.bincount(some[some > 0], minlength=count + 1) for some in (labels, labels[_slices(seed)])
    )
    is_core = within >= min(within.sum() / 10, within.max())
    corners = is_core[labels] & (_in_all_directions(own, others) > _CORNER)
    y, x = np.nonzero(ndimage.minimum_filter(corners, 3))
    if len(x) < _CORNERS * areas[is_core].sum() + 1:
        return nothing, False
    # A frame is closed. Rules and page edges run on, so they count only near the last corner.
    is_open = np.isin(np.arange(count + 1), np.concatenate([*spread[[0, -1]], *spread.T[[0, -1]]]))
    is_large = is_core | (areas > _PIECE * areas[is_core].sum())
    reach = enclosing(np.vstack([np.column_stack([x, y]), np.reshape(seed.corners, (2, 2))]))
    near, thing = _slices(reach.grown(_FRAME * max(reach[2:]) + _WINDOW / 2)), is_large & ~is_open
    thing = thing[labels]
    thing[near] |= is_core[labels[near]]
    return thing, bool((is_large & is_open).any())


def _slices(box: Box) -> tuple[slice, slice]:
    left, top, right, bottom = (max(round(edge), 0) for edge in box.corners)
    return slice(top, bottom), slice(left, right)


def _in_all_directions(first: Floats, second: Floats) -> Floats:
    """Return the local covariance of two patches' gradients, in the direction that has least.

    It is a share of their mean over directions, and so runs from 0 on a line to 1.
    """
    (ay, ax), (by, bx) = (np.gradient(each, axis=(1, 2)) for each in (first, second))
    xx, yy, xy = _mean(np.stack([ax * bx, ay * by, (ax * by + ay * bx) / 2]).sum(axis=1))
    return np.asarray(1 - np.hypot(xx - yy, 2 * xy) / np.maximum(xx + yy, 1e-6))


def _is_a_word(pixels: Bytes, thing: Flags) -> bool:
    """Return whether what is round a thin thing is paper, with about as much ink as it has."""
    lightness, around = (
        pixels[..., :3].mean(axis=-1),
        ~ndimage.binary_fill_holes(thing) & (pixels[..., 3] > 0),
    )
    if not around.any():
        return False
    ink = np.abs(lightness - np.median(lightness[around]))
    is_ink = ink > np.quantile(ink[thing], 0.95) / 4
    return bool(_LEAST_INK * is_ink[thing].mean() < is_ink[around].mean() < _MOST_INK)


def _least_rectangle(points: np.ndarray) -> Doubles:
    """Return its pose, which is turned by at most 45 degrees."""
    turns = np.roll(_DIRECTIONS, 22)[:45]
    turned = points * turns[:, np.newaxis].conj()
    areas = np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)
    best = np.argmin(np.where(turns == 1, areas / _UPRIGHT, areas))
    cos, sin = turns[best].real, turns[best].imag
    box = enclosing(np.column_stack([turned[best].real, turned[best].imag]))
    return np.asarray(np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ box_pose(box))
