"""What the cues know of each pixel: its saliency, its colour's bin, and whether it is an edge."""

from functools import cache

import numpy as np
from PIL import Image
from scipy import fft, ndimage
from skimage.color import rgb2lab
from skimage.feature import canny

from lookalike import Bytes, Floats, Ints


def squared(pixels: Bytes, side: int) -> Bytes:
    """Return (rows, columns, 3) pixels stretched or squeezed to (side, side, 3)."""
    return np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BOX))


def saliency(pixels: Bytes) -> Floats:
    """Return Hou and Zhang's spectral-residual saliency, (rows, columns), with a peak of 1."""
    spectrum = fft.fft2(pixels.transpose(2, 0, 1).astype(np.float32))
    # The 1 keeps the frequencies that a flat picture lacks from being raised out of nothing.
    trend = ndimage.uniform_filter(np.log1p(np.abs(spectrum)), 3, mode="wrap", axes=(1, 2))
    energy = (np.abs(fft.ifft2(spectrum * np.exp(-trend))) ** 2).sum(axis=0)
    smooth: Floats = ndimage.gaussian_filter(energy, 2.5)
    return smooth / (smooth.max() or np.float32(1))


def colour_bins(pixels: Bytes) -> Ints:
    """Return each pixel's bin among 4 × 8 × 8 of Lab, numbering only the bins that occur."""
    red, green, blue = (pixels >> 3).transpose(2, 0, 1)
    bins = _lab_bins()[red, green, blue]
    numbers = np.cumsum(np.bincount(bins.ravel()) > 0) - 1
    return np.asarray(numbers[bins])


@cache
def _lab_bins() -> Ints:
    """Return the bin of each of 32 × 32 × 32 RGB colours."""
    lab = rgb2lab((np.moveaxis(np.indices((32, 32, 32)), 0, -1) * 8 + 3.5) / 255)
    # Grey lies in the middle of a bin, so that noise does not scatter it over four.
    steps = np.floor(lab / (25, 20, 20) + (0, 3.5, 3.5)).astype(np.int64)
    return np.asarray(np.ravel_multi_index(tuple(np.moveaxis(steps, -1, 0)), (4, 8, 8), "clip"))


def edges(pixels: Bytes) -> Floats:
    """Return Canny's edges, (rows, columns): 1 on an edge and 0 elsewhere."""
    grey = np.asarray(Image.fromarray(pixels).convert("L"), np.float32) / 255
    found = canny(grey, sigma=2, low_threshold=0.15, high_threshold=0.3, mode="nearest")
    return np.asarray(found, np.float32)
