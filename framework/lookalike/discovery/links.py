"""Links: parts of two pictures in which many correspondences agree on one affine map.

Points are complex numbers here, and a map is z -> a z + b conj(z) + t.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike.compute.compiler import inner_kernel, kernel
from lookalike.core.arrays import Doubles, Ints, Table

Complexes = NDArray[np.complex128]

LINK = np.dtype(
    [
        ("pictures", np.int64, (2,)),
        ("boxes", np.float64, (2, 4)),  # round the points that agree, in each
        ("map", np.float64, (3, 3)),  # from the first's pixels to the second's
        ("support", np.float64),  # the sum of their weights
    ]
)
LEAST_SUPPORT = 5
_BANDS, _NEIGHBOURS = 8, 24
"""Points are sorted along so many bands of the picture, and each meets so many that follow."""
_TRIES = 16  # fits for one pair of pictures
_TURN = 0.6  # the most relative difference between a point's own turn and scale, and a map's
_ROUGH, _SLACKS = 0.3, (0.3, 0.12, 0.05, 0.03)
"""A point may lie so much of its distance from the centre astray: at first, and after each fit."""
_SIGMAS = 1.5  # and so many times its own scale
_REACH, _STRAY, _TRIMS = 2.2, 3.2, 4
"""A box reaches so many mean deviations from its points' centre. Points beyond so many are left
out, so many times over."""
_LEAST_SHARE = 0.2
"""Of the correspondences in a link's box. Among the thousands between two pages of print, a few
dozen agree on anything."""


class _Points(NamedTuple):
    first: Complexes
    second: Complexes
    turns: Complexes
    """The similarity that each implies."""
    sigmas: Doubles
    """In the second picture."""
    weights: Doubles


def pair_keys(correspondences: Table) -> Ints:
    """Return a number for each that is the same within a pair of pictures."""
    first, second = correspondences["pictures"].T
    return np.asarray(first.astype(np.int64) << 32 | second)


def links_of(sizes: Doubles, correspondences: Table) -> Table:
    """Return the links among all the correspondences of some pairs of pictures.

    sizes : by picture, its width and height
    """
    frames, keys = correspondences["frames"].astype(np.float64), pair_keys(correspondences)
    order = np.lexsort((np.floor(_BANDS * frames[:, 0, 1]) + frames[:, 0, 0] / 2, keys))
    frames, pictures = frames[order], correspondences["pictures"][order]
    sides = sizes[pictures]
    places = frames[..., :2] * sides
    first, second = (places @ (1, 1j)).T.copy()
    sigmas = frames[..., 2] * np.sqrt(sides[..., 0] * sides[..., 1])
    turns = sigmas[:, 1] / sigmas[:, 0] * np.exp(1j * (frames[:, 1, 3] - frames[:, 0, 3]))
    weights = correspondences["weight"][order].astype(np.float64)
    edges = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    owners, maps = _gather(_Points(first, second, turns, sigmas[:, 1].copy(), weights), edges)

    agreed, links = np.flatnonzero(owners >= 0), np.zeros(len(maps), LINK)
    a, b, t = maps.T
    for column, image in enumerate((a + b, 1j * (a - b), t)):
        links["map"][:, 0, column], links["map"][:, 1, column] = image.real, image.imag
    links["map"][:, 2, 2], links["pictures"][owners[agreed]] = 1, pictures[agreed]
    links["boxes"], links["support"] = _enclosed(
        owners[agreed], places[agreed], sigmas[agreed], weights[agreed]
    )
    pairs = np.searchsorted(keys[order][edges[:-1]], pair_keys(links))
    rivals = _weights_within(links["boxes"][:, 0].copy(), pairs, edges, first, weights)
    return links[links["support"] >= np.maximum(LEAST_SUPPORT, _LEAST_SHARE * rivals)]


def _enclosed(
    owners: Ints, places: Doubles, sigmas: Doubles, weights: Doubles
) -> tuple[Doubles, Doubles]:
    """Return each link's boxes and support, without the stray points that agree by chance."""

    def mean(values: Doubles) -> Doubles:
        sums = [np.bincount(owners, each * weights) for each in values.reshape(-1, 4).T]
        return np.asarray((sums / (np.bincount(owners, weights) + 1e-9)).T.reshape(-1, 2, 2))

    for _ in range(_TRIMS):
        middles = mean(places)
        offsets = np.hypot(places - middles[owners], sigmas[..., np.newaxis])
        deviations = mean(offsets)
        weights = weights * (offsets < _STRAY * deviations[owners]).all(axis=(1, 2))
    boxes = np.concatenate([middles - _REACH * deviations, 2 * _REACH * deviations], axis=2)
    return boxes, np.bincount(owners, weights).astype(np.float64)


@kernel
def _weights_within(
    boxes: Doubles, pairs: Ints, edges: Ints, points: Complexes, weights: Doubles
) -> Doubles:
    """Return the weight of all the points of each box's pair that lie in it."""
    sums = np.zeros(len(boxes))
    for link in range(len(boxes)):
        for at in range(edges[pairs[link]], edges[pairs[link] + 1]):
            x, y = points[at].real - boxes[link, 0], points[at].imag - boxes[link, 1]
            sums[link] += weights[at] * (0 <= x <= boxes[link, 2] and 0 <= y <= boxes[link, 3])
    return sums


@kernel
def _gather(points: _Points, edges: Ints) -> tuple[Ints, Complexes]:
    """Return each point's link or -1, and the links' (n, 3) a, b and t. Edges part the pairs."""
    owners, votes = np.full(len(points.first), -1), np.zeros(len(points.first))
    maps, count = np.empty((len(owners) // LEAST_SUPPORT + 1, 3), np.complex128), 0
    for pair in range(len(edges) - 1):
        start, stop = edges[pair], edges[pair + 1]
        for at in range(start, stop):
            for other in range(at + 1, min(at + 1 + _NEIGHBOURS, stop)):
                turn = (points.turns[at] + points.turns[other]) / 2
                if _agrees(
                    points, other, points.first[at], points.second[at], turn, 0j, _ROUGH, _TURN / 2
                ):
                    votes[at] += points.weights[other]
                    votes[other] += points.weights[at]
        for _ in range(_TRIES):
            seed = start
            for at in range(start, stop):
                seed = at if votes[at] > votes[seed] else seed
            if votes[seed] < LEAST_SUPPORT / 2:
                break
            votes[seed] = 0
            is_link = _grow(points, seed, start, stop, owners, count, maps[count]) >= LEAST_SUPPORT
            for at in range(start, stop):
                if owners[at] == count:
                    owners[at], votes[at] = count if is_link else -1, 0
            count += is_link
    return owners, maps[:count]


@inner_kernel
def _squared(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@inner_kernel
def _agrees(
    points: _Points, at: int, origin: complex, image: complex, a: complex, b: complex,
    slack: float, turn: float,
) -> bool:  # fmt: skip
    if _squared(points.turns[at] - a) > turn**2 * _squared(a):
        return False
    offset = points.first[at] - origin
    offset = a * offset + b * offset.conjugate()
    allowed = slack**2 * _squared(offset) + (_SIGMAS * points.sigmas[at]) ** 2
    return bool(_squared(points.second[at] - image - offset) < allowed)


@inner_kernel
def _grow(
    points: _Points, seed: int, start: int, stop: int, owners: Ints, link: int, fitted: Complexes
) -> float:
    """Give a link the free points that agree with a seed, write its map, and return its support."""
    origin, image, a, b = points.first[seed], points.second[seed], points.turns[seed], 0j
    support = 0.0
    for step, slack in enumerate(_SLACKS):
        support, origins, images = 0.0, 0j, 0j
        for at in range(start, stop):
            if owners[at] in (-1, link):
                # Far from a seed, anything would agree with it by chance.
                near = step or abs(at - seed) <= _NEIGHBOURS
                fits = near and _agrees(points, at, origin, image, a, b, slack, _TURN)
                owners[at], weight = link if fits else -1, points.weights[at] * bool(fits)
                support += weight
                origins += weight * points.first[at]
                images += weight * points.second[at]
        if support == 0:
            break
        # Least squares, in which each point's own turn counts too, and keeps the map from shearing.
        squares, zz, wz, wzc = 0.0, 0j, 0j, 0j
        origin, image, scale = origins * (1 / support), images * (1 / support), _squared(a)
        for at in range(start, stop):
            if owners[at] == link:
                z, w = points.first[at] - origin, points.second[at] - image
                own = (2 * points.sigmas[at]) ** 2 / scale
                weight = 1 / (own + slack**2 * _squared(z))
                squares += weight * (_squared(z) + own)
                zz += weight * z * z
                wzc += weight * (w * z.conjugate() + own * points.turns[at])
                wz += weight * w * z
        inverse = 1 / (squares**2 - _squared(zz))
        a, b = (squares * wzc - zz.conjugate() * wz) * inverse, (squares * wz - zz * wzc) * inverse
    fitted[0], fitted[1], fitted[2] = a, b, image - a * origin - b * origin.conjugate()
    return support if 4 * _squared(b) < _squared(a) else 0.0
