"""Duplicates: the same picture, saved again at another size or quality, or in another format.

Signatures from the stored cells say which pictures are worth comparing, and their pixels decide.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache, cached

from lookalike.compute.differences import are_same
from lookalike.compute.resizing import resize
from lookalike.core.arrays import Bytes, Doubles, Floats, Ints, Table
from lookalike.core.boxes import Box
from lookalike.core.candidates import groups
from lookalike.search.hits import Key
from lookalike.search.originals import Originals
from lookalike.store.cells import cut
from lookalike.store.layer import Layer
from lookalike.store.scope import Scope
from lookalike.store.segment import Segment
from lookalike.store.windows import warped_windows

SHORTLIST = 64
"""So many pictures with the nearest coarse signatures are ranked again by fine ones."""
_COARSE, _FINE, _CHANNELS = 6, 32, 4
"""A signature is the first channels of so many cells by so many, over the whole picture."""
_ALIKE = 0.78  # the least cosine between the coarse signatures of duplicates
_ROUNDING = 2  # pixels by which a resized side may miss its proportion
_PATIENCE = 3  # pictures in a row that prove different, before the rest are taken to be
_LOOKS = (240**2, 1200**2)
"""The most pixels at which two pictures are compared: at a glance, and then closely."""
_PIXELS_KEPT, _SIGNATURES_KEPT, _ANSWERS_KEPT = 1 << 25, 1 << 10, 1 << 14
_COARSE_SIGNATURES = WeakKeyDictionary[Segment, Floats]()
_ANSWERS = WeakKeyDictionary[Layer, LRUCache[tuple[Key, Key], bool]]()
_LOCK = threading.Lock()


def _signatures(segment: Segment, pictures: Ints, side: int) -> Floats:
    whole = warped_windows(
        segment, pictures, np.tile([0.0, 0, 1, 1], (len(pictures), 1)), (side,) * 2
    )
    cells = cut(segment, whole, (side, side))[..., :_CHANNELS] - segment.codec.mean[:_CHANNELS]
    vectors = cells.reshape(len(pictures), -1)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))


def coarse_signatures(segment: Segment, pictures: Ints) -> Floats:
    """Return a unit vector for each of some pictures. Those of a segment are worked out once."""
    if (every := _COARSE_SIGNATURES.get(segment)) is None:
        held = _signatures(segment, np.flatnonzero(segment.held), _COARSE)
        every = _COARSE_SIGNATURES[segment] = held[np.cumsum(segment.held) - 1]
    return every[pictures]


def shortlist(cosines: Floats, size: Doubles, sizes: Doubles) -> Ints:
    """Return the positions of the pictures that may be duplicates of one, nearest first.

    cosines : between its coarse signature and theirs
    """
    near = np.flatnonzero(cosines > _ALIKE)
    slack = _ROUNDING * np.maximum(sizes[near].max(axis=1), size.max())
    near = near[np.abs(sizes[near] @ (size[1], -size[0])) <= slack]
    return np.asarray(near[np.argsort(-cosines[near], kind="stable")])


class Duplicates:
    """Finds them within a scope. A picture whose pixels are not at hand has none."""

    def __init__(self, scope: Scope, originals: Originals) -> None:
        self._scope, self._layer, self._originals = scope, scope.layer, originals
        with _LOCK:
            self._answers = _ANSWERS.setdefault(self._layer.opened, LRUCache(_ANSWERS_KEPT))
        pixels = LRUCache[object, Bytes | None](_PIXELS_KEPT, lambda kept: getattr(kept, "size", 1))
        self._pixels = cached(pixels, lock=_LOCK)(self._read)
        self._fine = cached(LRUCache(_SIGNATURES_KEPT), lock=_LOCK)(self._fine_signature)

    def fold(self, matches: Table, top: int) -> dict[Key, list[Key]]:
        """Return the first so many different pictures of some matches, with their duplicates."""
        keys = dict.fromkeys(matches[["segment", "picture"]].tolist())
        table, folded, taken = self._scope.table, dict[Key, list[Key]](), set[Key]()
        sizes, segments = self._layer.sizes(table), self._layer.segments
        signatures = np.concatenate(
            [
                coarse_signatures(segments[n], table["picture"][at])
                for n, at in groups(table["segment"])
            ]
        )
        for key in keys:
            if key not in taken and len(folded) < top:
                taken.add(key)
                own = coarse_signatures(segments[key[0]], np.array(key[1:]))[0]
                near = shortlist(signatures @ own, np.array(self._size(key), float), sizes)
                others = [k for k in table[["segment", "picture"]][near].tolist() if k not in taken]
                folded[key] = list(self.among(key, others))
                taken.update(folded[key])
        return folded

    def among(self, key: Key, others: Sequence[Key]) -> Iterator[Key]:
        """Yield a picture's duplicates in its shortlist.

        Each is compared with the largest so far, as a thumbnail may fit two different pages.
        """
        largest, misses = key, 0
        for start in range(0, len(others), SHORTLIST):
            some = others[start : start + SHORTLIST]
            for other in sorted(some, key=lambda each: -(self._fine(each) @ self._fine(key))):
                if self._are_same(largest, other):
                    largest, misses = max(largest, other, key=lambda k: self._size(k)[0]), 0
                    yield other
                elif (misses := misses + 1) == _PATIENCE:
                    return

    def _size(self, key: Key) -> tuple[int, int]:
        return self._layer.segments[key[0]].size_of(key[1])

    def _fine_signature(self, key: Key) -> Floats:
        return np.asarray(_signatures(self._layer.segments[key[0]], np.array(key[1:]), _FINE)[0])

    def _are_same(self, first: Key, second: Key) -> bool:
        pair = min(first, second), max(first, second)
        with _LOCK:
            answer = self._answers.get(pair)
        if answer is None and (answer := self._compare(*pair)) is not None:
            with _LOCK:
                self._answers[pair] = answer
        return bool(answer)

    def _compare(self, first: Key, second: Key) -> bool | None:
        """Return None if either cannot be read."""
        width, height = min(self._size(first), self._size(second))
        for share in dict.fromkeys(min(math.sqrt(most / (width * height)), 1) for most in _LOOKS):
            size = math.ceil(width * share), math.ceil(height * share)
            one, other = self._pixels(first, size), self._pixels(second, size)
            if one is None or other is None:
                return None
            if not are_same(one, other):
                return False
        return True

    def _read(self, key: Key, size: tuple[int, int]) -> Bytes | None:
        whole = Box(0, 0, *self._size(key))
        picture = self._originals.read(*key, whole, size[0] / whole.width)
        return None if picture is None else resize(picture.pixels, size[1], size[0])
