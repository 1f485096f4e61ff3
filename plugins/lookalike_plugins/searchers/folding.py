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

from lookalike import Batch, Codec, Floats, Ints, Probe, Template

_TOP_CODE = 63  # the scan drops a precise code's last bit, so that two codes add up to seven bits
TOP_CODES = 0x01010101 * _TOP_CODE
LONGEST_RUN = 16


class Stages(NamedTuple):
    """How a template is scanned. Each stage's sum is divided by its share of the variance."""

    tiled: int
    """The groups of four channels that every window is scored in."""
    scanned: int
    """The groups, with those, that a promising window is scored in."""
    tiled_share: float = 1.0
    scanned_share: float = 1.0
    allowance: float = 0.0
    """The most that the second stage may add to the first's response."""


class Filters(NamedTuple):
    """Templates as the kernel takes them. A filter serves a probe, and its mirror image if any."""

    table: Ints
    """(filters, 8): rows, columns, levels, tiled groups, scanned groups, the probe, its twin or -1,
    and where its taps start."""
    weights: NDArray[np.int32]
    """A filter's taps are, for each tiled group, pair of columns and row in turn, four bytes of u
    and four of v. A probe's rows in the other groups are as they lie, filled up to whole runs."""
    starts: Ints
    """By probe, where its rows start."""
    odd: NDArray[np.int32]
    """(filters, groups): the bits of the channels that mirroring negates."""
    forms: Floats
    """(probes, 7): a scale and bias for each stage's sum, the norm, the target or NaN, the luck."""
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


def fold(batch: Batch, stages_for: Callable[[Template], Stages]) -> Filters:
    """Return filters on each template's first groups. Its other weights meet the mean cell."""
    codec, probes = batch.codec, batch.probes
    groups, low, step = _scanned_codes(codec)
    mean = np.where(step > 0, (codec.grouped(codec.mean) - low) / np.maximum(step, 1e-30), 0)
    pairs = list(twins(probes))
    table, bits = (
        np.empty((len(pairs), 8), np.int64),
        np.zeros((len(pairs), len(step), 4), np.uint8),
    )
    forms, starts = np.empty((len(probes), 7), np.float32), np.empty(len(probes), np.int64)
    weights, length = [], 0

    def keep(codes: NDArray[np.int8]) -> int:
        nonlocal length
        weights.append(codes.ravel().view(np.int32))
        length += len(weights[-1])
        return length - len(weights[-1])

    for number, (probe, twin, negated) in enumerate(pairs):
        template = probes[probe].template
        stages = stages_for(template)
        tiled, scanned = stages.tiled, stages.scanned
        odd = codec.grouped(negated)[:scanned, np.newaxis, np.newaxis]
        bits[number, :scanned] = _TOP_CODE * odd[:, 0, 0]
        plain = (codec.grouped(template.weights) * step[:, np.newaxis, np.newaxis])[:scanned]
        mirrored = np.where(odd, -plain, plain)[:, :, ::-1]
        folded = _facing(plain[:tiled], mirrored[:tiled])
        largest = max(np.abs(folded).max(), np.abs(plain[tiled:]).max(initial=0))
        scale = max(float(largest) / 127, 1e-30)
        taps = np.rint(folded / scale).astype(np.int8)
        reach = probes[probe].levels
        table[number] = *template.shape, reach, tiled, scanned, probe, twin, keep(taps)

        # The biases make the score of a window of mean cells exactly right.
        facing = np.where(odd[:, 0, 0], _TOP_CODE - mean[:scanned], mean[:scanned])[:tiled]
        inputs = np.concatenate([mean[:tiled] + facing, mean[:tiled] + _TOP_CODE - facing], axis=-1)
        shared, opposed = (taps.sum(axis=(1, 2)) * inputs).reshape(tiled, 2, 4).sum(axis=(0, 2))
        sides = (probe, plain, shared + opposed), (twin, mirrored, shared - opposed)
        for each, factors, glimpsed in sides[: 1 + (twin >= 0)]:
            rows = _in_runs(factors[tiled:] / scale)
            starts[each] = keep(rows)
            seen = glimpsed + np.vdot(rows.sum(axis=(1, 2)), mean[tiled:scanned])
            forms[each] = _form(probes[each].template, codec.mean, stages, scale, glimpsed, seen)
    used = table[:, 4].max()
    return Filters(
        table,
        np.concatenate(weights),
        starts,
        bits.view(np.int32)[..., 0].copy(),
        forms,
        np.array([probe.query for probe in probes], np.int64),
        groups[:used],
        low[:used].astype(np.float32),
        step[:used].astype(np.float32),
    )


def _scanned_codes(codec: Codec) -> tuple[Ints, Floats, Floats]:
    """Return `Filters.groups`, `low` and `step`, for all the groups."""
    halved = (codec.codes > _TOP_CODE + 1).astype(np.int64)
    groups = codec.groups.copy()
    groups[:, 1] += halved[::4]
    groups[:, 2] &= TOP_CODES
    groups[:, 3] = codec.grouped(codec.blank >> halved) @ (1 << np.arange(0, 32, 8))
    low, step = codec.low + codec.step * halved / 2, codec.step * (1 + halved)
    return groups, codec.grouped(low), codec.grouped(step)


def _facing(plain: Floats, mirrored: Floats) -> Floats:
    """Return u and v, (groups, pairs of columns, rows, 8), from (groups, rows, columns, 4)."""
    columns = plain.shape[2]
    folded = np.concatenate([plain + mirrored, plain - mirrored], axis=-1).swapaxes(1, 2) / 2
    folded[:, columns // 2 :] /= 2  # a middle column faces itself
    return np.asarray(folded[:, : (columns + 1) // 2])


def _in_runs(factors: Floats) -> NDArray[np.int8]:
    """Return (groups, rows, columns, 4) factors in bytes, each row filled up to whole runs."""
    groups, rows, columns, _ = factors.shape
    codes = np.zeros((groups, rows, -(-columns // LONGEST_RUN) * LONGEST_RUN, 4), np.int8)
    codes[:, :, :columns] = np.rint(factors)
    return codes


def _form(
    template: Template, mean: Floats, stages: Stages, scale: float, glimpsed: float, seen: float
) -> tuple[float, ...]:
    """Return a row of `Filters.forms`, given the two integer sums of a window of mean cells."""
    usual = template.bias + template.weights.sum(axis=(0, 1), dtype=np.float64) @ mean
    first, second = scale / stages.tiled_share, scale / stages.scanned_share
    return (
        *(first, usual + stages.allowance - first * glimpsed),
        *(second, usual - second * seen),
        *(template.norm, np.nan if template.target is None else template.target),
        template.luck or 0,
    )
