"""Templates in bytes, folded so that one pass scores a template and its mirror image.

Mirroring a cell keeps each principal channel or negates it. Take two facing columns of a window,
a and b, with b mirrored, and the weights p and q that a template gives them. The template scores
p.a + q.b and its mirror image q.a + p.b, which are u.(a + b) plus and minus v.(a - b), for
u = (p + q) / 2 and v = (p - q) / 2. So both scores cost what one would, and the sums and
differences are shared by all the rows of a template.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lookalike import Batch, Floats, Ints, Probe, Template

_TOP_CODE = 63  # the scan drops a precise code's last bit, so that two codes add up to seven bits
TOP_CODES = 0x01010101 * _TOP_CODE


class Filters(NamedTuple):
    """Templates as the kernel takes them. A filter serves a probe, and its mirror image if any."""

    table: Ints
    """(filters, 7): rows, columns, levels, groups, first tap, the probe, and its twin or -1."""
    weights: NDArray[np.int32]
    """For each group, pair of columns and row in turn, a tap: four bytes of u, then four of v."""
    odd: NDArray[np.int32]
    """(filters, groups): the bits of the channels that mirroring negates."""
    forms: Floats
    """(probes, 5): the scale and bias of the integer sum, the norm, the target or NaN, the luck."""
    owners: Ints
    """By probe, its query."""
    groups: Ints
    """Like `Codec.groups`, for the groups and bits that are scanned."""
    low: Floats
    step: Floats
    """(groups, 4), which turn scanned codes into values."""


def twins(probes: Sequence[Probe]) -> Iterator[tuple[int, int, NDArray[np.bool_]]]:
    """Yield each probe, the one that mirrors it or -1, and which channels are negated there."""
    waiting: dict[tuple[object, ...], list[int]] = {}
    for number, probe in enumerate(probes):
        weights = probe.template.weights
        others = waiting.setdefault((probe.query, probe.levels, weights.shape), [])
        for other in others:
            flipped = probes[other].template.weights[:, ::-1]
            odd = np.einsum("yxc,yxc->c", weights, flipped) < 0
            if (
                np.abs(weights - np.where(odd, -flipped, flipped)).max()
                <= np.abs(weights).max() / 1000
            ):
                others.remove(other)
                yield other, number, odd
                break
        else:
            others.append(number)
    for lone in (number for numbers in waiting.values() for number in numbers):
        yield lone, -1, np.zeros(probes[lone].template.weights.shape[2], bool)


def fold(batch: Batch, groups_for: Callable[[Template], int]) -> Filters:
    """Return filters on each template's first groups. Its other weights meet the mean cell."""
    codec, probes = batch.codec, batch.probes
    pairs = list(twins(probes))
    counts = [groups_for(probes[probe].template) for probe, _, _ in pairs]
    halved = (codec.codes > _TOP_CODE + 1).astype(np.int64)
    step, blank = codec.grouped(codec.step * (1 + halved)), codec.grouped(codec.blank >> halved)
    low = codec.grouped(codec.low + codec.step * halved / 2)
    groups = codec.groups.copy()
    groups[:, 1] += halved[::4]
    groups[:, 2] &= TOP_CODES
    groups[:, 3] = blank @ (1 << np.arange(0, 32, 8))

    table, taps, first = [], [], 0
    bits, forms = (
        np.zeros((len(pairs), len(groups), 4), np.uint8),
        np.empty((len(probes), 5), np.float32),
    )
    for number, ((probe, twin, negated), count) in enumerate(zip(pairs, counts, strict=True)):
        rows, columns = probes[probe].template.shape
        odd = codec.grouped(negated)[:count, np.newaxis, np.newaxis]
        bits[number, :count] = _TOP_CODE * odd[:, 0, 0]
        factors = (codec.grouped(probes[probe].template.weights) * step[:, np.newaxis, np.newaxis])[
            :count
        ]
        factors = factors.swapaxes(1, 2)
        half = (columns + 1) // 2
        near, far = factors[:, :half], np.where(odd, -factors, factors)[:, ::-1][:, :half]
        folded = np.concatenate([near + far, near - far], axis=-1) / 2
        folded[:, columns // 2 :] /= 2  # a middle column faces itself
        scale = max(float(np.abs(folded).max()) / 127, 1e-30)
        codes = np.rint(folded / scale).astype(np.int8)
        taps.append(codes.view(np.int32).ravel())
        table.append((rows, columns, probes[probe].levels, count, first, probe, twin))
        first += len(taps[-1]) // 2

        # The bias makes the score of a window of mean cells exactly right.
        mean = np.where(step > 0, (codec.grouped(codec.mean) - low) / np.maximum(step, 1e-30), 0)[
            :count
        ]
        facing = np.where(odd[:, 0, 0], _TOP_CODE - mean, mean)
        inputs = np.concatenate([mean + facing, mean + _TOP_CODE - facing], axis=-1)
        shared, opposed = (codes.sum(axis=(1, 2)) * inputs).reshape(count, 2, 4).sum(axis=(0, 2))
        for each, at_mean in ((probe, shared + opposed), (twin, shared - opposed))[
            : 1 + (twin >= 0)
        ]:
            template = probes[each].template
            wanted = (
                template.bias + template.weights.sum(axis=(0, 1), dtype=np.float64) @ codec.mean
            )
            target = np.nan if template.target is None else template.target
            forms[each] = scale, wanted - scale * at_mean, template.norm, target, template.luck or 0
    used = max(counts)
    return Filters(
        np.array(table, np.int64),
        np.concatenate(taps),
        bits.view(np.int32)[..., 0].copy(),
        forms,
        np.array([probe.query for probe in probes], np.int64),
        groups[:used],
        low[:used].astype(np.float32),
        step[:used].astype(np.float32),
    )
