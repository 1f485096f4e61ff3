"""The kernels that every HOG variant shares: orientation histograms and their normalisation."""

import math
from typing import Any

import numpy as np

from lookalike import Bytes, Floats, kernel, simd

DIRECTIONS = 18
ORIENTATIONS = DIRECTIONS // 2
_LANES = 16
_CLIP = 0.2
_TEXTURE = 1 / math.sqrt(DIRECTIONS)
_BLOCK = 4 * (DIRECTIONS + 2)  # four cells' shares of each direction; the last two wrap round


def describe(pixels: Bytes, cell: int, *, soft: bool, floor: float, blocks: bool = False) -> Floats:
    """Return the HOG cells, (rows, columns, channels), of RGB pixels in whole cells.

    soft : share each gradient between its two nearest directions, not only the nearest
    floor : added to each block's energy, in squared grey levels
    blocks : give Dalal and Triggs's 36 channels in place of Felzenszwalb's 31
    """
    rows, columns = pixels.shape[0] // cell, pixels.shape[1] // cell
    source = np.ascontiguousarray(pixels).view()
    source.flags.writeable = False  # one compiled form for every caller
    planes = _normalise(_histograms(source, cell, soft), rows, columns, floor, blocks)
    return planes[:, : rows * columns].reshape(-1, rows, columns).transpose(1, 2, 0)


@kernel
def _split_colours(pixels: Bytes, y: int, lines: Floats) -> None:
    """Keep row y, colour by colour, in the ring of three rows."""
    red, green, blue = lines[y % 3, 0], lines[y % 3, 1], lines[y % 3, 2]
    row = pixels[y].reshape(-1)
    for x in range(pixels.shape[1]):
        red[x], green[x], blue[x] = row[3 * x], row[3 * x + 1], row[3 * x + 2]


@kernel
def _row_gradients(
    lines: Floats, y: int, width: int, soft: bool, bins: Floats, votes: Floats
) -> None:
    """For each pixel of row y: its lower direction, and its votes for that and the next."""
    length = lines.shape[2]
    above, middle, below = (y - 1) % 3 * 3 * length, y % 3 * 3 * length, (y + 1) % 3 * 3 * length
    for x in range(1, width - 1, _LANES):
        dx = dy = power = simd.full(_LANES, np.float32(0))
        for colour in range(3):  # the colour with the strongest gradient wins
            at = colour * length + x
            across = simd.load(lines, middle + at + 1, _LANES) - simd.load(
                lines, middle + at - 1, _LANES
            )
            down = simd.load(lines, below + at, _LANES) - simd.load(lines, above + at, _LANES)
            strength = across * across + down * down
            stronger = strength > power
            dx, dy = simd.where(stronger, across, dx), simd.where(stronger, down, dy)
            power = simd.where(stronger, strength, power)

        # The angle is 45 degrees plus the arctangent of `slope`, by a polynomial good to 1e-5.
        run, rise = simd.absolute(dx), simd.absolute(dy)
        slope = (rise - run) / (rise + run + 1e-20)
        square = slope * slope
        series = (0.0208351 * square - 0.0851330) * square + 0.1801410
        angle = slope * ((series * square - 0.3302995) * square + 0.9998660)
        place = angle * (ORIENTATIONS / math.pi) + ORIENTATIONS / 4
        place = simd.where(dx < 0, ORIENTATIONS - place, place)
        place = simd.where(dy < 0, DIRECTIONS - place, place)

        # Exactly between two directions, a whole vote goes to the lower.
        lower = simd.convert(place + (0.0 if soft else 0.4999), np.int32)
        magnitude = simd.sqrt(power)
        share = simd.absolute(place - simd.convert(lower, np.float32)) * (1.0 if soft else 0.0)
        simd.store(bins, x, lower * 4)
        simd.store(votes, x, magnitude - magnitude * share)
        simd.store(votes, length + x, magnitude * share)


@kernel
def _histograms(pixels: Bytes, cell: int, soft: bool) -> Floats:
    """Return (18, rows + 2, columns + 2 + lanes) sums of votes. The outer cells are spill.

    The pixels between four cell centres form a block. A pixel's votes for two directions in those
    four cells lie side by side, so that casting them is one vector addition.
    """
    height, width, _ = pixels.shape
    rows, columns = height // cell, width // cell
    histograms = np.zeros((DIRECTIONS, rows + 2, columns + 2 + _LANES), np.float32)
    lines = np.zeros((3, 3, width + _LANES + 1), np.float32)
    bins = np.empty(width + _LANES + 1, np.int32)
    votes = np.empty((2, width + _LANES + 1), np.float32)
    blocks = np.zeros((columns + 1) * _BLOCK, np.float32)
    half = (cell + 1) // 2
    shares = np.zeros((cell, cell, 12), np.float32)  # four weights between four zeros each side
    for y in range(cell):
        for x in range(cell):
            down, right = (y - half + 0.5) / cell + 0.5, (x - half + 0.5) / cell + 0.5
            shares[y, x, 4], shares[y, x, 5] = (1 - down) * (1 - right), (1 - down) * right
            shares[y, x, 6], shares[y, x, 7] = down * (1 - right), down * right

    _split_colours(pixels, 0, lines)
    _split_colours(pixels, 1, lines)
    for y in range(1, height - 1):
        _split_colours(pixels, y + 1, lines)
        _row_gradients(lines, y, width, soft, bins, votes)
        band, inside = divmod(y + half, cell)
        # Neighbours often vote alike, so visit them far apart: no addition waits for the last.
        for phase in range(cell):
            for_lower = simd.load(shares, (inside * cell + phase) * 12 + 4, 8)
            for_upper = simd.load(shares, (inside * cell + phase) * 12, 8)
            first = 0 if phase > half else 1
            at = np.uint64(first * _BLOCK)
            for x in range(first * cell + phase - half, width - 1, cell):
                pixel = np.uint64(x)
                to = at + np.uint64(bins[pixel])
                cast = for_lower * votes[0, pixel] + for_upper * votes[1, pixel]
                simd.store(blocks, to, simd.load(blocks, to, 8) + cast)
                at += np.uint64(_BLOCK)
        if inside == cell - 1 or y == height - 2:
            _empty_blocks(blocks, histograms, band, columns)
    return histograms


@kernel
def _empty_blocks(blocks: Floats, histograms: Floats, band: int, columns: int) -> None:
    """Add a band of blocks to the rows of cells above and below its middle, and clear it."""
    for column in range(columns + 1):
        at = column * _BLOCK
        wrapped = simd.load(blocks, at, 8) + simd.load(blocks, at + 4 * DIRECTIONS, 8)
        simd.store(blocks, at, wrapped)
    for direction in range(DIRECTIONS):
        upper, lower = histograms[direction, band, 1:], histograms[direction, band + 1, 1:]
        for column in range(columns):
            left = np.uint64(column * _BLOCK + 4 * direction)
            right = left + np.uint64(_BLOCK)
            upper[column] += blocks[left + np.uint64(1)] + blocks[right]
            lower[column] = blocks[left + np.uint64(3)] + blocks[right + np.uint64(2)]
    blocks[:] = 0


@kernel
def _block_scales(histograms: Floats, rows: int, columns: int, floor: float) -> Floats:
    """Return 1 / sqrt(energy) of each 2 x 2 block of cells. Border cells repeat outwards."""
    plane, stride = histograms[0].size, histograms.shape[2]
    energy = np.zeros((rows + 2, stride), np.float32)
    for y in range(1, rows + 1):
        for at in range(y * stride + 1, y * stride + columns + 1, _LANES):
            total = simd.full(_LANES, np.float32(0))
            for orientation in range(ORIENTATIONS):
                both = simd.load(histograms, orientation * plane + at, _LANES)
                both += simd.load(histograms, (orientation + ORIENTATIONS) * plane + at, _LANES)
                total += both * both
            simd.store(energy, at, total)
        energy[y, 0], energy[y, columns + 1] = energy[y, 1], energy[y, columns]
    scales = np.zeros((rows + 1, stride), np.float32)
    for y in range(rows + 1):
        above, below = max(y, 1) * stride, min(y + 1, rows) * stride
        for x in range(0, columns + 1, _LANES):
            total = simd.load(energy, above + x, _LANES) + simd.load(energy, above + x + 1, _LANES)
            total += simd.load(energy, below + x, _LANES) + simd.load(energy, below + x + 1, _LANES)
            simd.store(scales, y * stride + x, 1 / simd.sqrt(total + floor))
    return scales


@kernel
def _normalise(histograms: Floats, rows: int, columns: int, floor: float, blocks: bool) -> Floats:
    """Return (channels, rows * columns + lanes): cells scaled by their blocks, and clipped."""
    scales = _block_scales(histograms, rows, columns, floor)
    plane, stride = histograms[0].size, histograms.shape[2]
    length = rows * columns + _LANES
    cells = np.empty((4 * ORIENTATIONS if blocks else 3 * ORIENTATIONS + 4, length), np.float32)
    zero = simd.full(_LANES, np.float32(0))
    for y in range(rows):
        for x in range(0, columns, _LANES):
            corner, source, out = y * stride + x, (y + 1) * stride + x + 1, y * columns + x
            around = (
                simd.load(scales, corner, _LANES),
                simd.load(scales, corner + 1, _LANES),
                simd.load(scales, corner + stride, _LANES),
                simd.load(scales, corner + stride + 1, _LANES),
            )
            textures = (zero, zero, zero, zero)
            for orientation in range(ORIENTATIONS):
                forth = simd.load(histograms, orientation * plane + source, _LANES)
                back = simd.load(histograms, (orientation + ORIENTATIONS) * plane + source, _LANES)
                a, b, c, d = both = _clipped(forth + back, around)
                if blocks:
                    for block in range(4):
                        simd.store(
                            cells, (block * ORIENTATIONS + orientation) * length + out, both[block]
                        )
                    continue
                textures = (textures[0] + a, textures[1] + b, textures[2] + c, textures[3] + d)
                for part, (a, b, c, d) in enumerate(
                    (_clipped(forth, around), _clipped(back, around), both)
                ):
                    channel = part * ORIENTATIONS + orientation
                    simd.store(cells, channel * length + out, (a + b + c + d) * 0.5)
            if not blocks:
                for block in range(4):
                    channel = 3 * ORIENTATIONS + block
                    simd.store(cells, channel * length + out, textures[block] * _TEXTURE)
    return cells


@kernel
def _clipped(votes: Any, scales: tuple[Any, Any, Any, Any]) -> tuple[Any, Any, Any, Any]:
    a, b, c, d = votes * scales[0], votes * scales[1], votes * scales[2], votes * scales[3]
    return (
        simd.where(a < _CLIP, a, _CLIP),
        simd.where(b < _CLIP, b, _CLIP),
        simd.where(c < _CLIP, c, _CLIP),
        simd.where(d < _CLIP, d, _CLIP),
    )
