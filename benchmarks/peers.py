"""Library routines that score one level of a pyramid against templates of one shape.

Each takes a (channels, rows, columns) float32 level and (n, channels, height, width) templates,
and returns the (n, rows - height + 1, columns - width + 1) responses.
"""

import cv2
import numpy as np
import scipy.fft
import torch
from numpy.lib.stride_tricks import as_strided


def matrix_product(level, templates):
    """One product gives each template cell's response everywhere; a strided sum shifts them."""
    channels, rows, columns = level.shape
    count, _, height, width = templates.shape
    cells = templates.transpose(0, 2, 3, 1).reshape(-1, channels) @ level.reshape(channels, -1)
    size, down = rows * columns, rows - height + 1
    strides = 4 * np.array([height * width * size, width * size + columns, size + 1, 1])
    shifted = as_strided(cells, (count, height, width, down * columns - width + 1), strides)
    sums = np.empty((count, down * columns), np.float32)
    shifted.sum(axis=(1, 2), out=sums[:, : shifted.shape[3]])
    return sums.reshape(count, down, columns)[:, :, : columns - width + 1]


def conv2d(level, templates):
    with torch.inference_mode():
        return torch.conv2d(torch.from_numpy(level)[None], torch.from_numpy(templates))[0].numpy()


def fft(level, templates):
    shape = [scipy.fft.next_fast_len(side, real=True) for side in level.shape[1:]]
    spectra = scipy.fft.rfft2(templates, shape).conj()
    product = np.einsum("cyx,ncyx->nyx", scipy.fft.rfft2(level, shape), spectra)
    down, across = np.subtract(level.shape[1:], templates.shape[2:]) + 1
    return scipy.fft.irfft2(product, shape)[:, :down, :across]


def match_template(level, templates):
    """It takes at most four channels at a time."""
    level, templates = level.transpose(1, 2, 0), templates.transpose(0, 2, 3, 1)
    fours = [slice(first, first + 4) for first in range(0, level.shape[2], 4)]
    parts = [np.ascontiguousarray(level[..., four]) for four in fours]
    return np.array(
        [
            sum(
                cv2.matchTemplate(part, np.ascontiguousarray(template[..., four]), cv2.TM_CCORR)
                for part, four in zip(parts, fours, strict=True)
            )
            for template in templates
        ]
    )


PEERS = {
    "NumPy matrix product and shifts": matrix_product,
    "torch conv2d": conv2d,
    "scipy FFT": fft,
    "cv2.matchTemplate": match_template,
}
