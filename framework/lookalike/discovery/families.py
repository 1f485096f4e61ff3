"""Families: the duplicates of each picture, all through a collection."""

from collections.abc import Iterator

import numpy as np

from lookalike.core.arrays import Floats, Ints
from lookalike.core.candidates import groups
from lookalike.discovery.collection import Collection
from lookalike.search.duplicates import SHORTLIST, coarse_signatures, shortlist

_LEAF = 2048  # pictures that are all compared with each other
_SPILL = 0.55  # of a node's pictures, in each of its two children


def suspects(collection: Collection) -> list[tuple[int, Ints]]:
    """Return each picture that may be a duplicate of a larger one, with a shortlist of those."""
    pictures, segments = collection.pictures, collection.scope.layer.segments
    parts = list(groups(pictures["segment"]))
    signatures = np.concatenate(
        [coarse_signatures(segments[n], pictures["picture"][at]) for n, at in parts]
    )
    signatures = signatures[np.argsort(np.concatenate([at for _, at in parts]))]
    sizes, found = collection.sizes, dict[int, Ints]()
    for leaf in _leaves(signatures, np.arange(len(pictures))):
        leaf = leaf[np.lexsort((leaf, -sizes[leaf, 0]))]
        own, own_sizes = signatures[leaf], sizes[leaf]
        for at, cosines in enumerate(own @ own.T):
            if len(near := leaf[shortlist(cosines[:at], own_sizes[at], own_sizes)[:SHORTLIST]]):
                both = np.union1d(near, found.get(picture := int(leaf[at]), near))
                found[picture] = both[np.argsort(signatures[both] @ -own[at])[:SHORTLIST]]
    return sorted(found.items())


def _leaves(signatures: Floats, some: Ints) -> Iterator[Ints]:
    """Yield a spill tree's leaves. A node is split along its principal axis."""
    if len(some) <= _LEAF:
        yield some
        return
    axis = np.linalg.eigh(np.cov(signatures[some[:: len(some) // _LEAF]], rowvar=False))[1][:, -1]
    order, share = some[np.argsort(signatures[some] @ axis)], int(_SPILL * len(some))
    yield from _leaves(signatures, order[:share])
    yield from _leaves(signatures, order[-share:])


def original_of(collection: Collection, suspect: tuple[int, Ints]) -> int:
    """Return a picture that another is a duplicate of, or else that one itself."""
    (picture, others), keys = suspect, collection.keys
    numbers = {keys[other]: other for other in others.tolist()}
    found = next(collection.duplicates.among(keys[picture], list(numbers)), None)
    return picture if found is None else int(numbers[found])


def heads_of(originals: Ints) -> Ints:
    """Return the largest picture of each one's family, given each one's `original_of`."""
    while not np.array_equal(further := originals[originals], originals):
        originals = further
    return originals
