"""Kernels between cells and the planes of words that a segment stores."""

from collections.abc import Sequence

import numpy as np

from lookalike import simd
from lookalike.compute.compiler import inner_kernel, kernel
from lookalike.core.arrays import Bytes, Floats, Ints, Words
from lookalike.store.codec import Codec

LANES = 16
BLOCK = 1024
"""Words under one checksum: a page of memory."""
WIDE = 4 * LANES
"""Lanes in a vector of several registers, whose independent sums hide latency."""


def pack(codec: Codec, grids: Sequence[Floats]) -> Words:
    """Return (planes, cells) words for grids of the feature's cells, one after another."""
    count = sum(grid.shape[0] * grid.shape[1] for grid in grids)
    planar = np.zeros((len(codec.basis), -(-count // WIDE) * WIDE), np.float32)
    flat = [grid.reshape(-1, grid.shape[2]).T for grid in grids]
    np.concatenate(flat, axis=1, out=planar[:, :count])
    matrix = np.ascontiguousarray((codec.basis / codec.step).T)
    words = np.zeros((codec.planes, planar.shape[1]), np.uint32)
    _pack(planar, matrix, 0.5 - codec.low / codec.step, codec.codes, codec.groups, words)
    return words[:, :count]


@kernel
def _pack(
    planar: Floats, matrix: Floats, offsets: Floats, codes: Ints, groups: Ints, words: Words
) -> None:
    length = planar.shape[1]
    near = np.empty((len(planar), WIDE), np.float32)
    for start in range(0, length, WIDE):
        for source in range(len(planar)):
            simd.store(near, source * WIDE, simd.load(planar, source * length + start, WIDE))
        for channel in range(len(matrix)):
            value = simd.full(WIDE, offsets[channel])
            for source in range(len(planar)):
                value += simd.load(near, source * WIDE, WIDE) * matrix[channel, source]
            value = simd.where(value > 0, value, 0)
            value = simd.where(value < codes[channel] - 1, value, codes[channel] - 1)
            at, shift = groups[channel // 4, 0] * length + start, groups[channel // 4, 1]
            code = simd.convert(value, np.uint32) << (shift + 8 * (channel % 4))
            simd.store(words, at, simd.load(words, at, WIDE) | code)


@inner_kernel
def unpack(
    words: Words,
    groups: Ints,
    level: Ints,
    top: int,
    left: int,
    height: int,
    width: int,
    out: Words,
) -> None:
    """Write a block of a level as (groups, height, width) words, with one code in each byte.

    level : its first cell, rows and columns. Whatever lies outside it is blank.
    out : flat, with `LANES` words to spare
    """
    start, rows, columns = level[0], level[1], level[2]
    before = min(max(-left, 0), width)
    inside = max(min(left + width, columns) - max(left, 0), 0)
    for group in range(len(groups)):
        origin = groups[group, 0] * words.shape[1] + start + max(left, 0)
        shift, mask, blank = groups[group, 1], groups[group, 2], np.uint32(groups[group, 3])
        for y in range(height):
            row, copied = (group * height + y) * width, 0
            if 0 <= top + y < rows:
                for x in range(0, before, LANES):
                    simd.store(out, row + x, simd.full(LANES, blank))
                for x in range(0, inside, LANES):
                    stored = simd.load(words, origin + (top + y) * columns + x, LANES)
                    simd.store(out, row + before + x, (stored >> shift) & mask)
                copied = before + inside
            for x in range(copied, width, LANES):
                simd.store(out, row + x, simd.full(LANES, blank))


@kernel
def _checksum(words: Words, start: int) -> int:
    """Fletcher's sums by lane, mixed into one word. Any change within one word alters it."""
    plain = weighted = simd.full(LANES, np.uint32(1))
    for at in range(start, start + BLOCK, LANES):
        plain += simd.load(words, at, LANES)
        weighted += plain
    lanes = np.empty(LANES, np.uint32)
    simd.store(lanes, 0, plain + (weighted << 1))
    mixed = 0
    for lane in lanes:
        mixed = (mixed * 0x01000193 + int(lane)) & 0xFFFFFFFF
        mixed ^= mixed >> 15
    return mixed


@kernel
def checksums(words: Words) -> Words:
    """Return (planes, blocks) checksums."""
    sums = np.empty((len(words), words.shape[1] // BLOCK), np.uint32)
    for plane in range(len(words)):
        for block in range(sums.shape[1]):
            sums[plane, block] = _checksum(words, plane * words.shape[1] + block * BLOCK)
    return sums


@kernel
def verify(words: Words, sums: Words, seen: Bytes, planes: int, starts: Ints, stops: Ints) -> bool:
    """Check the blocks of the first planes that hold these ranges of cells, each only once."""
    for plane in range(planes):
        for span in range(len(starts)):
            for block in range(starts[span] // BLOCK, (stops[span] + BLOCK - 1) // BLOCK):
                if not seen[plane, block]:
                    if (
                        _checksum(words, plane * words.shape[1] + block * BLOCK)
                        != sums[plane, block]
                    ):
                        return False
                    seen[plane, block] = 1
    return True


@kernel
def copy_ranges(data: Bytes, starts: Ints, stops: Ints, out: Bytes, ends: Ints) -> None:
    """Add (columns, ranges) of bytes to the columns in `out`, and advance where those end."""
    for column in range(len(starts)):
        for span in range(starts.shape[1]):
            source, target = data[starts[column, span] : stops[column, span]], out[ends[column] :]
            for at in range(len(source)):
                target[at] = source[at]
            ends[column] += len(source)
