"""A picture's keypoints, chosen by place and scale as well as by strength."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Box, Bytes, Doubles, Floats, kernel

from .descriptors import LENGTH, describe
from .detection import LAYER, STRENGTH, detect
from .scale_space import SIGMA, STEPS, Octave, octaves

_FAINTEST = 0.7
"""In grey levels, as `detect` measures strength."""
_CHROMA_GAIN = 2.0
_SQUARE = 32
"""The side of the squares in which peaks compete, in their octave's pixels."""
_COARSENESS = 0.5
_BATCH = 4096


class Peaks(NamedTuple):
    """What `detect` found in one octave."""

    octave: Octave
    found: Floats
    merits: Floats


class Features(NamedTuple):
    """Keypoints, in pixels of the examined picture."""

    frames: Floats
    """(n, 4): x, y, sigma, and the angle in radians from x towards y."""
    descriptors: Floats
    merits: Floats


def find_peaks(pixels: Bytes, height: int, width: int, inside: Box | None = None) -> list[Peaks]:
    """Return the peaks of RGB pixels that are examined at this size."""
    peaks = []
    for octave in octaves(pixels, height, width):
        found = detect(octave.layers, _FAINTEST)
        if inside is not None:
            places = _places(octave, found)
            found = found[((places >= inside[:2]) & (places <= inside.corners[2:])).all(axis=1)]
        gain = octave.step[0] ** _COARSENESS * (_CHROMA_GAIN if octave.is_chroma else 1)
        peaks.append(Peaks(octave, found, gain * _uncrowded(found, octave.layers.shape[2])))
    return peaks


def batches(peaks: list[Peaks], most: int, directions: int = 1) -> Iterator[Features]:
    """Yield the keypoints at the best `most` peaks, some thousands at a time and at least once.

    directions : the most keypoints at one peak
    """
    kept = best(np.concatenate([np.empty(0, np.float32), *(each.merits for each in peaks)]), most)
    none = np.empty((0, LENGTH), np.float32)
    parts = [Features(none[:, :4], none, none[:, 0])]
    for octave, found, merits in peaks:
        chosen, kept = np.flatnonzero(kept[: len(found)]), kept[len(found) :]
        for first in range(0, len(chosen), _BATCH):
            batch = chosen[first : first + _BATCH]
            owners, angles, descriptors = describe(octave.layers, found[batch], directions)
            own = found[batch[owners]]
            frames = np.empty((len(own), 4), np.float32)
            frames[:, :2], frames[:, 3] = _places(octave, own), angles
            frames[:, 2] = octave.step[0] * SIGMA * 2 ** (own[:, LAYER] / STEPS)
            parts.append(Features(frames, descriptors, merits[batch[owners]]))
            if len(batch) == _BATCH:
                yield joined(parts)
                del parts[1:]
    yield joined(parts)


def extract(peaks: list[Peaks], most: int, directions: int = 1) -> Features:
    """Return all of `batches` at once."""
    return joined(list(batches(peaks, most, directions)))


def best(merits: Floats, most: int) -> NDArray[np.bool_]:
    """Flag the `most` highest merits. Of equals, the first count."""
    if len(merits) <= most:
        return np.ones(len(merits), np.bool_)
    least = np.partition(merits, -most)[-most]
    flags = merits > least
    flags[np.flatnonzero(merits == least)[: most - np.count_nonzero(flags)]] = True
    return np.asarray(flags)


def joined(parts: list[Features]) -> Features:
    """Return the keypoints of all the parts."""
    return Features(*map(np.concatenate, zip(*parts, strict=True)))


def _places(octave: Octave, found: Floats) -> Doubles:
    return np.asarray(found[:, :2] * octave.step + octave.origin)


@kernel
def _uncrowded(found: Floats, columns: int) -> Floats:
    """Return each peak's strength, over two plus the number of stronger ones in its square."""
    merits = np.empty(len(found), np.float32)
    # Peaks come row by row, so a band of squares is a run of them.
    strengths = np.empty((columns // _SQUARE + 1, STEPS * _SQUARE**2 // 4), np.float32)
    counts = np.empty(len(strengths), np.int64)
    first = 0
    while first < len(found):
        end, band = first, int(found[first, 1] + 0.5) // _SQUARE
        counts[:] = 0
        while end < len(found) and int(found[end, 1] + 0.5) // _SQUARE <= band:
            square = int(found[end, 0]) // _SQUARE
            if counts[square] < strengths.shape[1]:
                strengths[square, counts[square]] = found[end, STRENGTH]
                counts[square] += 1
            end += 1
        for at in range(first, end):
            square, strength, stronger = int(found[at, 0]) // _SQUARE, found[at, STRENGTH], 0
            for other in range(counts[square]):
                stronger += strengths[square, other] > strength
            merits[at] = strength / (2 + stronger)
        first = end
    return merits
