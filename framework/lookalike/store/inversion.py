"""Kernels that sort postings into an inverted file, and find its lists.

A posting's key is its word, followed by the first `PREFIX_BITS` of its code.
"""

import numpy as np
from numpy.typing import NDArray

from lookalike.compute.compiler import inner_kernel, kernel
from lookalike.core.arrays import Ints, Words
from lookalike.store.rows import PREFIX_BITS

Codes = NDArray[np.uint64]


@inner_kernel
def _prefix(code: np.uint64) -> int:
    return np.int64(code >> np.uint64(64 - PREFIX_BITS))  # type: ignore[return-value]


@kernel
def distribute(
    words: NDArray[np.uint16], starts: Words, codes: Codes, labels: Words, numbers: Ints,
    places: Words, sorted_codes: Codes, sorted_labels: Words, write: bool,
) -> None:  # fmt: skip
    """One pass of a stable counting sort: advance each key's place, and perhaps write there.

    numbers : by picture, its new number, or -1 to leave it out
    """
    for group in range(len(words)):
        first = np.int64(words[group]) << PREFIX_BITS
        for at in range(starts[group], starts[group + 1]):
            picture = numbers[labels[at] >> 16]
            if picture >= 0:
                key = first + _prefix(codes[at])
                if write:
                    sorted_codes[places[key]] = codes[at]
                    sorted_labels[places[key]] = picture << 16 | labels[at] & 0xFFFF
                places[key] += 1


@kernel
def look_up(directory: Words, shift: int, keys: Ints, width: int) -> tuple[Ints, Ints]:
    """Return the ranges that hold so many keys from each of these, and perhaps their neighbours.

    directory : the start of every key whose lowest `shift` bits are 0
    """
    starts, stops = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for at, key in enumerate(keys):
        starts[at] = directory[min(key >> shift, len(directory) - 1)]
        stops[at] = directory[min(((key + width - 1) >> shift) + 1, len(directory) - 1)]
    return starts, stops


@kernel
def narrow(codes: Codes, starts: Ints, stops: Ints, keys: Ints, width: int) -> None:
    """Cut the neighbours off ranges that each lie within one word."""
    for at, key in enumerate(keys):
        prefix = key % (1 << PREFIX_BITS)
        while starts[at] < stops[at] and _prefix(codes[starts[at]]) < prefix:
            starts[at] += 1
        while starts[at] < stops[at] and _prefix(codes[stops[at] - 1]) >= prefix + width:
            stops[at] -= 1
