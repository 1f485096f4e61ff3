"""Maps of how a picture's cells resemble the query and each other.

They hold no channel of the feature, so they look alike for any kind of thing and any network.
"""

import numpy as np

from lookalike import Doubles, Floats, inner_kernel, kernel

DIRECTIONS = 5
MAPS = DIRECTIONS + 4
"""The response, the cosine with each direction, presence, and the changes across and down."""
SIDE, MARGIN = 12, 2
"""Of the samples that are taken in and round a box."""


@inner_kernel
def _dot(first: Floats, second: Floats) -> float:
    total = np.float32(0)
    for channel in range(len(first)):
        total += first[channel] * second[channel]
    return float(total)


@kernel
def maps_of(cells: Floats, responses: Floats, directions: Floats) -> Floats:
    """Return (rows, columns, MAPS). A change is 1 − cosine, with the cell to the left or above."""
    rows, columns = responses.shape
    maps, lengths = np.zeros((rows, columns, MAPS), np.float32), np.empty((rows, columns))
    for y in range(rows):
        for x in range(columns):
            cell, own = cells[y, x], maps[y, x]
            length = lengths[y, x] = np.sqrt(_dot(cell, cell)) + 1e-9
            own[0], own[-3] = responses[y, x], 1
            for number in range(DIRECTIONS):
                own[1 + number] = _dot(cell, directions[number]) / length
            if x:
                own[-2] = 1 - _dot(cell, cells[y, x - 1]) / (length * lengths[y, x - 1])
            if y:
                own[-1] = 1 - _dot(cell, cells[y - 1, x]) / (length * lengths[y - 1, x])
    return maps


@kernel
def sample(maps: Floats, box: Doubles) -> Floats:
    """Return (SIDE, SIDE, MAPS), bilinear, round a box's corners. Beyond the maps all is 0."""
    rows, columns = maps.shape[:2]
    samples = np.zeros((SIDE, SIDE, MAPS), np.float32)
    shares = (np.arange(SIDE) + 0.5 - MARGIN) / (SIDE - 2 * MARGIN)
    for i in range(SIDE):
        for j in range(SIDE):
            for number in range(MAPS):
                # A change lies on the edge between its two cells, and the rest at a cell's centre.
                x = box[0] + shares[j] * (box[2] - box[0]) - 0.5 * (number != MAPS - 2)
                y = box[1] + shares[i] * (box[3] - box[1]) - 0.5 * (number != MAPS - 1)
                left, top = int(np.floor(x)), int(np.floor(y))
                for row in range(max(top, 0), min(top + 2, rows)):
                    for column in range(max(left, 0), min(left + 2, columns)):
                        weight = (1 - abs(y - row)) * (1 - abs(x - column))
                        samples[i, j, number] += weight * maps[row, column, number]
    return samples
