"""A picture's keypoints, chosen by place and scale as well as by strength."""

from typing import NamedTuple

import numpy as np

from lookalike import Box, Bytes, Doubles, Floats

from .descriptors import LENGTH, describe
from .detection import detect
from .scale_space import SIGMA, STEPS, Octave, octaves

_FAINTEST = 0.7
"""In grey levels, as `detect` measures strength."""
_CHROMA_GAIN = 2.0
_NEIGHBOURHOOD = 32
"""The side of the squares in which peaks compete, in their octave's pixels."""
_CROWDING = 1.0
_COARSENESS = 0.5


class Features(NamedTuple):
    """Keypoints, in pixels of the examined picture."""

    frames: Floats
    """(n, 4): x, y, sigma, and the angle in radians from x towards y."""
    descriptors: Floats


def extract(
    pixels: Bytes,
    height: int,
    width: int,
    most: int,
    *,
    directions: int = 1,
    inside: Box | None = None,
) -> Features:
    """Return the keypoints at up to `most` places of RGB pixels, examined at this size.

    directions : the most keypoints at one place
    """
    found = [(each, _peaks(each, inside)) for each in octaves(pixels, height, width)]
    merits = [_merits(*each) for each in found]
    order = np.argsort(-np.concatenate([[], *merits]), kind="stable")
    kept = np.zeros(len(order), np.bool_)
    kept[order[:most]] = True
    frames, descriptors = [np.empty((0, 4), np.float32)], [np.empty((0, LENGTH), np.float32)]
    for octave, peaks in found:
        chosen, kept = peaks[kept[: len(peaks)]], kept[len(peaks) :]
        owners, angles, described = describe(octave.layers, chosen, directions)
        sigmas = octave.step[0] * SIGMA * 2 ** (chosen[owners, 2] / STEPS)
        frames.append(np.column_stack([_places(octave, chosen[owners]), sigmas, angles]))
        descriptors.append(described)
    return Features(np.concatenate(frames, dtype=np.float32), np.concatenate(descriptors))


def _places(octave: Octave, peaks: Floats) -> Doubles:
    return np.asarray(peaks[:, :2] * octave.step + octave.origin)


def _peaks(octave: Octave, inside: Box | None) -> Floats:
    peaks = detect(octave.layers, _FAINTEST)
    if inside is None:
        return peaks
    places = _places(octave, peaks)
    return np.asarray(peaks[((places >= inside[:2]) & (places <= inside.corners[2:])).all(axis=1)])


def _merits(octave: Octave, peaks: Floats) -> Doubles:
    """Return strengths, each lowered by the number of stronger peaks near it."""
    column, row = (peaks[:, :2] / _NEIGHBOURHOOD).astype(np.int64).T
    squares = row * octave.layers.shape[2] + column
    order = np.argsort(squares * 1024.0 - peaks[:, 3])
    ranks = np.empty(len(peaks))
    ranks[order] = np.arange(len(peaks)) - np.searchsorted(squares[order], squares[order])
    gain = octave.step[0] ** _COARSENESS * (_CHROMA_GAIN if octave.is_chroma else 1)
    return np.asarray(gain * peaks[:, 3] / (ranks + 2) ** _CROWDING)
