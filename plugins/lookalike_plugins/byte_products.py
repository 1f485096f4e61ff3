"""A linear layer that multiplies bytes, several times faster than float32.

A transformer has a few huge channels, and rounding to their scale would lose the rest. So the
weights and the tokens are both turned by one Hadamard matrix first, which keeps their products and
spreads each channel over many. Then each row is rounded at a scale of its own.
"""

import numpy as np
from numpy.typing import NDArray

from lookalike import Floats, inner_kernel, kernel, simd

_LANES, _VECTORS = 16, 8
BLOCK = _LANES * _VECTORS
"""Channels that are turned together. A layer's inputs and outputs come in multiples of this."""

_FORM, _REGISTER = simd.byte_product_form()
IS_FAST = _FORM != "generic"
"""Whether this CPU has an instruction for products of bytes."""
_LARGEST_WEIGHT, _ZERO = {"vnni": (127, 128), "madd": (63, 64)}.get(_FORM, (127, 0))
"""On x86 one factor is unsigned, and without VNNI an eighth bit in it could saturate."""
_ROWS, _COLUMNS = 4, 64 if _REGISTER == 16 else 16  # as many sums as the registers hold

Words = NDArray[np.int32]
"""Four bytes in each."""


def _hadamard(size: int) -> Floats:
    """Return an orthogonal matrix of equal magnitudes, with signs that spread a constant too."""
    numbers = np.arange(size)
    parities = np.bitwise_count(numbers[:, None] & numbers) % 2
    flips = np.bitwise_count(numbers & (numbers >> 1))[:, None] % 2
    return np.asarray(np.where(parities == flips, 1, -1) / np.sqrt(size), np.float32)


_WITHIN, _BETWEEN = _hadamard(_LANES), _hadamard(_VECTORS)


class ByteLinear:
    """x -> x @ weights.T + bias, for (outputs, inputs) weights."""

    def __init__(self, weights: Floats, bias: Floats) -> None:
        codes, self._steps, _ = _round_rows(weights, _LARGEST_WEIGHT, _ZERO)
        panels = codes.view(np.int32).reshape(-1, _COLUMNS, weights.shape[1] // 4).swapaxes(1, 2)
        self._panels, self._bias = _aligned_copy(panels), bias

    def __call__(self, values: Floats) -> Floats:
        rows = np.ascontiguousarray(values).reshape(-1, values.shape[-1])
        codes, steps, totals = _round_rows(rows, 127, 0)
        result = np.empty((len(codes), len(self._bias)), np.float32)
        _multiply(
            codes.view(np.int32), steps, totals, self._panels, self._steps, self._bias, result
        )
        return result[: len(rows)].reshape(*values.shape[:-1], -1)


def _aligned_copy(words: Words) -> Words:
    """A vector that straddles two lines of the cache takes twice as long to load."""
    room = np.empty(words.size + 16, np.int32)
    copy = room[-room.ctypes.data % 64 // 4 :][: words.size].reshape(words.shape)
    copy[:] = words
    return copy


@inner_kernel
def _turn(values: Floats, start: int, mixed: Floats, turned: Floats) -> float:
    """Turn the row that begins at `start`, block by block, and return its largest magnitude."""
    peaks = zeros = simd.full(_LANES, np.float32(0))
    for block in range(0, len(turned), BLOCK):
        for vector in range(_VECTORS):
            total = zeros
            for other in range(_VECTORS):
                part = simd.load(values, start + block + other * _LANES, _LANES)
                total += part * _BETWEEN[other, vector]
            simd.store(mixed, block + vector * _LANES, total)
    for first in range(0, len(turned), _LANES):
        total = zeros
        for lane in range(_LANES):
            total += simd.load(_WITHIN, lane * _LANES, _LANES) * mixed[first + lane]
        simd.store(turned, first, total)
        sizes = simd.absolute(total)
        peaks = simd.where(sizes > peaks, sizes, peaks)
    return float(simd.largest(peaks))


@kernel
def _round_rows(values: Floats, largest: int, zero: int) -> tuple[NDArray[np.int8], Floats, Words]:
    """Return turned rows as codes within `largest` of `zero`, and each row's step and sum.

    Blank rows are added, up to a multiple of `_ROWS`.
    """
    count, width = -(-len(values) // _ROWS) * _ROWS, values.shape[1]
    codes, steps = np.zeros((count, width), np.int8), np.zeros(count, np.float32)
    totals = np.zeros(count, np.int32)
    mixed, turned = np.empty(width, np.float32), np.empty(width, np.float32)
    for row in range(len(values)):
        steps[row] = max(_turn(values, row * width, mixed, turned), 1e-30) / largest
        scale, total = np.float32(1) / steps[row], simd.full(_LANES, np.float32(0))
        for first in range(0, width, _LANES):
            # Conversion rounds towards zero, so it is done among positive numbers.
            raised = simd.convert(simd.load(turned, first, _LANES) * scale + 128.5, np.int32)
            simd.store(codes, row * width + first, simd.convert(raised + (zero - 128), np.int8))
            total += simd.convert(raised - 128, np.float32)
        totals[row] = simd.total(total)
    return codes, steps, totals


@inner_kernel
def _multiply(
    tokens: Words,
    steps: Floats,
    totals: Words,
    panels: Words,
    weight_steps: Floats,
    bias: Floats,
    result: Floats,
) -> None:
    """tokens : (rows, words); panels : (outputs / _COLUMNS, words, _COLUMNS)."""
    words = tokens.shape[1]
    for first in range(0, len(bias), _COLUMNS):
        for row in range(0, len(tokens), _ROWS):
            a = b = c = d = simd.full(_COLUMNS, np.int32(0))
            for word in range(words):
                weights = simd.load(panels, first * words + word * _COLUMNS, _COLUMNS)
                a = simd.add_products(a, weights, tokens[row, word])
                b = simd.add_products(b, weights, tokens[row + 1, word])
                c = simd.add_products(c, weights, tokens[row + 2, word])
                d = simd.add_products(d, weights, tokens[row + 3, word])
            for at, sums in enumerate((a, b, c, d), row):
                products = simd.convert(sums - _ZERO * totals[at], np.float32) * steps[at]
                scaled = products * simd.load(weight_steps, first, _COLUMNS)
                simd.store(
                    result, at * len(bias) + first, scaled + simd.load(bias, first, _COLUMNS)
                )
