"""The network's arithmetic on a CPU, with no need of torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookalike import Bytes, Floats, inner_kernel, kernel
from lookalike_plugins.byte_products import BLOCK, ByteLinear
from lookalike_plugins.features.dinov2.transformer import Arithmetic, Array, Layer

_F = np.float32
_ERF = tuple(
    _F(term / 2 ** (power / 2))
    for power, term in enumerate(
        (1, 0.0705230784, 0.0422820123, 0.0092705272, 0.0001520143, 0.0002765672, 0.0000430638)
    )
)[::-1]
"""This polynomial to the power -16 is erfc(x / √2), within 3e-7 (Abramowitz and Stegun, 7.1.28)."""
_EXP = tuple(_F(1 / factorial) for factorial in (120, 24, 6, 2, 1, 1))


@dataclass(frozen=True)
class WithNumpy(Arithmetic):
    """In float32, except that with `in_bytes` the linear layers multiply bytes."""

    in_bytes: bool

    def send(self, values: Floats | Bytes) -> Array:
        return values

    def fetch(self, values: Floats) -> Floats:
        return values

    def join(self, parts: Sequence[Floats], axis: int) -> Floats:
        return np.concatenate(parts, axis)

    def linear(self, weights: Floats, bias: Floats) -> Layer:
        if self.in_bytes and not any(side % BLOCK for side in weights.shape):
            return ByteLinear(weights, bias)
        return lambda values: values @ weights.T + bias

    def norm(self, gain: Floats, bias: Floats, epsilon: float) -> Layer:
        return lambda values: _normalise(values, gain, bias, epsilon)

    def attend(self, queries: Floats, keys: Floats, values: Floats) -> Floats:
        heard = np.empty_like(queries)
        scores = np.empty((queries.shape[2],) * 2, np.float32)
        for head in np.ndindex(queries.shape[:2]):  # one at a time, to stay in the cache
            np.matmul(keys[head], queries[head].T, out=scores)
            totals = _exponentiate(scores, queries.shape[3] ** -0.5)
            np.divide(scores.T @ values[head], totals[:, np.newaxis], out=heard[head])
        return heard

    def gelu(self, values: Floats) -> Floats:
        flat = values.ravel()
        _gelu(flat)
        return flat.reshape(values.shape)

    def silu(self, values: Floats) -> Floats:
        half = values / _F(2)
        return np.asarray(half + half * np.tanh(half))


@kernel
def _normalise(values: Floats, gain: Floats, bias: Floats, epsilon: float) -> Floats:
    result, width = np.empty_like(values), values.shape[2]
    for picture in range(values.shape[0]):
        for token in range(values.shape[1]):
            mean = squares = _F(0)
            for at in range(width):
                mean += values[picture, token, at]
            mean /= _F(width)
            for at in range(width):
                squares += (values[picture, token, at] - mean) ** 2
            scale = _F(1 / np.sqrt(squares / width + epsilon))
            for at in range(width):
                centred = values[picture, token, at] - mean
                result[picture, token, at] = centred * scale * gain[at] + bias[at]
    return result


@inner_kernel
def _power(terms: tuple[np.float32, ...], x: np.float32, squarings: int) -> np.float32:
    """Return a polynomial, squared so many times. Unlike exp and erf, this is vectorised."""
    value = _F(0)
    for term in terms:
        value = value * x + term
    for _ in range(squarings):
        value *= value
    return value


@kernel
def _exponentiate(scores: Floats, scale: float) -> Floats:
    """Make each column proportional to its softmax, in place, and return the columns' sums."""
    peaks, totals, step = scores[0].copy(), np.zeros(scores.shape[1], np.float32), _F(scale / 64)
    for row in range(len(scores)):
        for at in range(len(peaks)):
            peaks[at] = max(peaks[at], scores[row, at])
    for row in range(len(scores)):
        for at in range(len(peaks)):
            # The floor, exp(-32) in the end, keeps clear of slow subnormal numbers.
            value = _power(_EXP, max((scores[row, at] - peaks[at]) * step, _F(-0.5)), 6)
            scores[row, at] = value
            totals[at] += value
    return totals


@inner_kernel
def _gelu(values: Floats) -> None:
    for at in range(len(values)):
        size = min(abs(values[at]), _F(8))
        values[at] = max(values[at], _F(0)) - _F(0.5) * size / _power(_ERF, size, 4)
