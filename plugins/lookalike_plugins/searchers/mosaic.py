"""Many levels side by side in one grid on a device, so that one convolution scans them all."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lookalike import Ints, Segment

_WIDTH = 512
_ROWS = 64  # heights are multiples of it, since a GPU's library plans anew for each new size


class Mosaic(NamedTuple):
    """Each level is a tile, with its padding."""

    levels: Ints
    """By tile, the segment's level."""
    corners: Ints
    sizes: Ints
    """(tiles, 2), down and across."""
    codes: Tensor
    """(rows, columns, channels) bytes, less the blank code. Channels come in eights."""
    tiles: Tensor
    """(rows, columns): the tile that a cell is in."""
    room: Tensor
    """(2, rows, columns): the tile's cells from here on, down and across. 0 between tiles."""

    @property
    def nbytes(self) -> int:
        """What it takes of the device's memory."""
        return self.codes.nbytes + self.tiles.nbytes + self.room.nbytes


def shelve(sizes: Ints) -> tuple[Ints, int, int]:
    """Return (n, 2) corners for boxes in rows, tallest first, and the height and width of all."""
    width = -(-int(sizes[:, 1].max()) // _WIDTH) * _WIDTH
    order, corners = np.argsort(-sizes[:, 0], kind="stable"), np.empty_like(sizes)
    top = bottom = 0
    left, placed = width, []
    for rows, columns in sizes[order].tolist():
        if left + columns > width:
            top, bottom, left = bottom, bottom + rows, 0
        placed.append((top, left))
        left += columns
    corners[order] = placed
    return corners, -(-bottom // _ROWS) * _ROWS, width


def lay_out(segment: Segment, pictures: Ints, padding: int, device: torch.device) -> Mosaic:
    """Return the mosaic of some pictures. Cells cross to the device as they are stored."""
    codec, (starts, stops) = segment.codec, segment.spans(pictures)
    words = segment.words(starts, stops, codec.planes)
    levels = np.flatnonzero(np.isin(segment.levels[:, 3], pictures))
    shapes = segment.levels[levels, 1:3]
    sizes = shapes + 2 * padding
    corners, height, width = shelve(sizes)

    def sent(array: Ints) -> Tensor:
        return torch.tensor(array, dtype=torch.int32, device=device)

    # Every cell of every padded level: its tile, and its place in that.
    areas = sizes.prod(axis=1)
    tile = torch.repeat_interleave(sent(areas), output_size=int(areas.sum()))
    within = torch.arange(len(tile), dtype=torch.int32, device=device)
    within -= sent(np.cumsum(areas) - areas)[tile]
    top, left, rows, columns = (sent(each)[tile] for each in (*corners.T, *sizes.T))
    y, x = within // columns, within % columns
    at = (top + y).long() * width + left + x
    tiles = torch.zeros(height * width, dtype=torch.int32, device=device)
    room = torch.zeros(2, height * width, dtype=torch.int16, device=device)
    tiles[at], room[:, at] = tile, torch.stack([rows - y, columns - x]).clamp(max=9999).short()
    inside = at[(y >= padding) & (x >= padding) & (y < rows - padding) & (x < columns - padding)]

    first, last = int(starts.min()), int(stops.max())
    stored = words[:, first:last]
    if last - first > np.sum(stops - starts):
        stored = np.hstack([words[:, a:b] for a, b in sorted(zip(starts, stops, strict=True))])
    planes = [torch.tensor(plane.view(np.int8), device=device).view(-1, 4) for plane in stored]
    groups = [(planes[p] >> shift) & (mask & 0xFF) for p, shift, mask, _ in codec.groups.tolist()]
    cells = torch.cat(groups, 1)[:, : codec.channels] - sent(codec.blank).to(torch.int8)
    codes = cells.new_zeros(height * width, -(-codec.channels // 8) * 8)
    codes[inside, : codec.channels] = cells
    grids = codes.view(height, width, -1), tiles.view(height, width), room.view(2, height, width)
    return Mosaic(levels, corners, sizes, *grids)
