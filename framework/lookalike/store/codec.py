"""From a feature's cells to the few bytes that the index stores."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookalike.core.arrays import Floats, Ints
from lookalike.core.traits import Traits

PRECISE_CODES = 128  # seven bits: no CPU's byte products overflow, signed or unsigned
ROUGH_CODES = 16


@dataclass(frozen=True, eq=False)
class Codec:
    """A rotation to principal channels, then a uniform quantiser for each.

    Channels are packed in groups of four, one to each byte of a 32-bit word. A precise group has
    a plane of words to itself, and two rough groups share one, in the low and high four bits.
    Models, backgrounds and searchers all work in the principal channels.
    """

    basis: Floats
    """(feature's channels, principal channels), orthonormal columns by falling variance."""
    low: Floats
    """By channel, the value of code 0."""
    step: Floats
    codes: Ints
    """By channel, how many codes there are."""
    blank: Ints
    """By channel, the code of the mean. It stands for the unknown beyond a picture's edge."""

    @classmethod
    def fit(cls, cells: Floats, traits: Traits) -> "Codec":
        """Return the codec for a sample of cells, (n, feature's channels)."""
        if traits.mirror:
            cells = np.concatenate([cells, cells[:, traits.mirror]])
        _, vectors = np.linalg.eigh(np.atleast_2d(np.cov(cells, rowvar=False, bias=True)))
        basis = vectors[:, ::-1][:, : traits.kept_channels].astype(np.float32)
        precise = np.arange(basis.shape[1]) < traits.precise_channels
        codes = np.where(precise, PRECISE_CODES, ROUGH_CODES)
        low, step, blank = np.transpose(list(map(_fit_quantiser, basis.T @ cells.T, codes)))
        return cls(
            basis, low.astype(np.float32), step.astype(np.float32), codes, blank.astype(np.int64)
        )

    @property
    def channels(self) -> int:
        """How many principal channels there are."""
        return len(self.low)

    @property
    def mean(self) -> Floats:
        """The blank cell's values."""
        return (self.low + self.step * self.blank).astype(np.float32)

    @cached_property
    def groups(self) -> Ints:
        """By group: its plane, its shift and mask within a word, and its blank word."""
        precise = self.codes[::4] == PRECISE_CODES
        rough = np.cumsum(~precise) - 1
        planes = np.where(precise, np.arange(len(precise)), precise.sum() + rough // 2)
        shifts = np.where(precise, 0, 4 * (rough % 2))
        masks = np.where(precise, 0x7F7F7F7F, 0x0F0F0F0F)
        blanks = self.grouped(self.blank[np.newaxis])[:, 0] @ (1 << np.arange(0, 32, 8))
        return np.stack([planes, shifts, masks, blanks], axis=1).astype(np.int64)

    @property
    def planes(self) -> int:
        """How many words a cell takes."""
        return int(self.groups[-1, 0]) + 1

    def grouped(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return (..., channels) as (groups, ..., 4), filled up with zeros."""
        filled = np.zeros((*values.shape[:-1], -(-self.channels // 4) * 4), values.dtype)
        filled[..., : self.channels] = values
        split = filled.reshape(*values.shape[:-1], -1, 4)
        return np.ascontiguousarray(np.moveaxis(split, -2, 0), dtype=values.dtype)

    @cached_property
    def quantisers(self) -> tuple[Floats, Floats]:
        """`low` and `step`, filled up to whole groups."""
        return self.grouped(self.low).ravel(), self.grouped(self.step).ravel()

    def mirror(self, order: tuple[int, ...]) -> Floats:
        """Return the matrix that does to principal channels what `order` does to the feature's."""
        return self.basis[list(order)].T @ self.basis


def _fit_quantiser(values: Floats, codes: int) -> tuple[float, float, int]:
    """Return the lowest value, step and code of the mean, for the least squared error."""
    mean = float(values.mean())
    # Seven bits can afford the whole range and more, for pictures unlike the sample.
    tails = [0.0] if codes == PRECISE_CODES else [0.0001, 0.0003, 0.001, 0.003, 0.01]
    spare = 1.25 if codes == PRECISE_CODES else 1.0
    choices = []
    for tail in tails:
        bottom, top = spare * (np.quantile(values, [tail, 1 - tail]) - mean)
        step = max(float(top - bottom) / (codes - 1), 1e-6)
        blank = int(np.clip(round(-bottom / step), 0, codes - 1))
        low = mean - blank * step
        decoded = low + step * np.clip(np.rint((values - low) / step), 0, codes - 1)
        choices.append((float(np.mean((decoded - values) ** 2)), (low, step, blank)))
    return min(choices)[1]
