"""Scan mosaics with torch, and keep as many of them on the device as fit.

A convolution with two or four filters leaves a GPU's matrix units nearly idle. So each template is
repeated at every offset within a block of cells, and the convolution strides by a whole block.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lookalike import Batch, Ints, LookalikeError, Segment, Table, make_windows
from lookalike_plugins.devices import best_device, exclusive, fault_of
from lookalike_plugins.searchers.mosaic import Mosaic, lay_out

ON_GPU, ON_CPU = (8, torch.float16), (2, torch.float32)
"""Cells along a block's side, and the type of the products."""
_PROBES_AT_ONCE = 4
_CPU_BYTES = 500_000_000
_WORTH_KEEPING = 0.25  # of a segment's pictures; fewer get a mosaic of their own, for one scan
_STARTING = threading.Lock()
_ADVICE = "Keep less of the index there, as with `searcher='torch:gigabytes=0'`."


class Bank(NamedTuple):
    """Probes of one query, shape and range of levels, as one convolution."""

    probes: list[int]
    framed: Tensor
    """(probes, rows, columns, channels) weights, with block - 1 zeros on every side."""
    forms: Tensor
    """(5, probes, 1, 1): the scale and bias of the products, the norm, target and luck."""


def make_banks(batch: Batch, block: int, like: Tensor) -> Iterator[Bank]:
    """Yield the batch's probes on the device, and in the type, of `like`."""
    alike, codec = defaultdict(list), batch.codec
    for number, probe in enumerate(batch.probes):
        form = probe.template.shape, bool(probe.template.norm), probe.template.target is None
        alike[probe.query, probe.levels, form].append(number)
    for numbers in alike.values():
        for start in range(0, len(numbers), _PROBES_AT_ONCE):
            probes = numbers[start : start + _PROBES_AT_ONCE]
            templates = [batch.probes[number].template for number in probes]
            factors = np.stack([template.weights * codec.step for template in templates])
            # At unit length, no sum of products overflows sixteen bits.
            scales = np.linalg.norm(factors.reshape(len(probes), -1), axis=1).clip(1e-30)
            forms = [
                (scale, t.bias + np.sum(t.weights @ codec.mean), t.norm, t.target or 0, t.luck or 0)
                for scale, t in zip(scales, templates, strict=True)
            ]
            margins = [(0, 0), *[(block - 1, block - 1)] * 2, (0, -codec.channels % 8)]
            framed = np.pad(factors / scales[:, None, None, None], margins).astype(np.float32)
            yield Bank(
                probes,
                torch.from_numpy(framed).to(like),
                torch.tensor(np.array(forms, np.float32).T[..., None, None], device=like.device),
            )


class Engine:
    """One device, which does one scan at a time."""

    def __init__(self, device: torch.device) -> None:
        self._device, is_cpu = device, device.type == "cpu"
        self._block, dtype = ON_CPU if is_cpu else ON_GPU
        with exclusive(device, "Try `searcher='cascade'`."):
            self._like = torch.zeros(0, dtype=dtype, device=device)
        if is_cpu:
            self._budget = _CPU_BYTES
        elif device.type == "mps":
            self._budget = torch.mps.recommended_max_memory() // 2
        else:  # other programs may hold much of it
            self._budget = torch.get_device_module(device).mem_get_info(device)[0] // 2
        self.kept = WeakKeyDictionary[Segment, tuple[int, Mosaic]]()
        """With their padding. The first stay, since each would be evicted before its next use."""
        self._banks = WeakKeyDictionary[Batch, list[Bank]]()

    def scan(
        self, batch: Batch, segment: Segment, pictures: Ints, gigabytes: float | None
    ) -> Table:
        """Return the best windows of each picture, for each bank of probes."""
        budget = self._budget if gigabytes is None else 1e9 * gigabytes
        with exclusive(self._device, _ADVICE):
            try:
                if batch not in self._banks:
                    self._banks[batch] = list(make_banks(batch, self._block, self._like))
                mosaic = self._mosaic(segment, pictures, batch.padding, budget)
                found = self._windows(batch, segment, pictures, mosaic)
                return np.concatenate([make_windows([], [], [], [], []), *found])
            except RuntimeError:
                self.kept.clear()  # it is most likely out of memory
                raise

    def _mosaic(self, segment: Segment, pictures: Ints, padding: int, budget: float) -> Mosaic:
        kept = self.kept.get(segment)
        if kept and kept[0] == padding:
            return kept[1]
        if len(pictures) < _WORTH_KEEPING * len(segment.pictures):
            return lay_out(segment, pictures, padding, self._device)
        mosaic = lay_out(segment, np.arange(len(segment.pictures)), padding, self._device)
        if mosaic.nbytes + sum(each.nbytes for _, each in self.kept.values()) <= budget:
            self.kept[segment] = padding, mosaic
        return mosaic

    def _windows(
        self, batch: Batch, segment: Segment, pictures: Ints, mosaic: Mosaic
    ) -> Iterator[Table]:
        owners = segment.levels[mosaic.levels, 3]
        depths = mosaic.levels - segment.pictures["level"][owners]
        wanted = np.isin(owners, pictures)
        cells, energies = mosaic.codes.to(self._like), None
        for bank in self._banks[batch]:
            probe = batch.probes[bank.probes[0]]
            shape, places = probe.template.shape, mosaic.sizes - probe.template.shape + 1
            chance = np.sqrt(2 * np.log(places.clip(1).prod(axis=1)))
            by_tile = np.array([chance, owners, wanted & (depths < probe.levels)], np.float32)
            chances, owned, scanned = torch.tensor(by_tile, device=self._device)

            scale, bias, norm, target, luck = bank.forms
            scores = torch.addcmul(bias, self._products(cells, bank, shape), scale)
            if probe.template.norm:
                energies = _energies(batch, mosaic) if energies is None else energies
                scores -= norm * _box_sums(energies, shape)
            if probe.template.target is not None:
                scores = -(scores - target).abs()
            scores.addcmul_(luck, chances[mosaic.tiles], value=-1)

            fits = (mosaic.room[0] >= shape[0]) & (mosaic.room[1] >= shape[1])
            fits &= (scanned > 0)[mosaic.tiles]
            at = ((scores >= float(batch.floors[probe.query])) & fits).flatten().nonzero()[:, 0]
            if len(at):
                tiles, scores = mosaic.tiles.flatten()[at % fits.numel()], scores.flatten()[at]
                best = _best_of_each(scores, owned[tiles], batch.keep)
                which, y, x = np.unravel_index(at[best].cpu().numpy(), (len(bias), *fits.shape))
                tile = tiles[best].cpu().numpy()
                top, left = mosaic.corners[tile].T + batch.padding
                probes, levels = np.take(bank.probes, which), mosaic.levels[tile]
                yield make_windows(probes, levels, y - top, x - left, scores[best].cpu().numpy())

    def _products(self, cells: Tensor, bank: Bank, shape: tuple[int, int]) -> Tensor:
        """Return (probes, rows, columns) for the window that starts at each cell."""
        block, (rows, columns, _) = self._block, cells.shape
        # Filters are made anew each time, as a large batch's would fill the device.
        height, width = (side + block - 1 for side in shape)
        filters = bank.framed.unfold(1, height, 1).unfold(2, width, 1).flip(1, 2).flatten(0, 2)
        # The convolution pads on every side, so whole blocks are cut from its top and left.
        down, across = (-(-(side - 1) // block) for side in shape)
        blocks = functional.conv2d(
            cells[None].permute(0, 3, 1, 2),
            filters.contiguous(memory_format=torch.channels_last),
            None,
            block,
            (down * block, across * block),
        )
        blocks = blocks[0, :, down : down + rows // block, across : across + columns // block]
        return functional.pixel_shuffle(blocks, block)


def _energies(batch: Batch, mosaic: Mosaic) -> Tensor:
    codec, device = batch.codec, mosaic.codes.device
    step, mean = torch.tensor(np.stack([codec.step, codec.mean]), device=device)
    return torch.addcmul(mean, mosaic.codes[..., : codec.channels], step).square_().sum(2)


def _box_sums(values: Tensor, shape: tuple[int, int]) -> Tensor:
    padded = functional.pad(values, (0, shape[1] - 1, 0, shape[0] - 1))
    return padded.unfold(0, shape[0], 1).sum(2).unfold(1, shape[1], 1).sum(2)


def _best_of_each(scores: Tensor, owners: Tensor, keep: int) -> Tensor:
    """Return the positions of each owner's `keep` best scores."""
    order = scores.argsort(descending=True, stable=True)
    owners, among = owners[order].sort(stable=True)
    leads = torch.ones_like(owners, dtype=torch.bool)
    leads[keep:] = owners[keep:] != owners[:-keep]
    return order[among[leads]]


def engine_on(name: str) -> Engine:
    """Return the process's one engine for a device, or for 'auto'."""
    with _STARTING:
        return _engine(str(best_device()) if name == "auto" else name)


@cache
def _engine(name: str) -> Engine:
    if fault := fault_of(name):
        raise LookalikeError(
            f"torch cannot use the device {name!r} here ({fault})."
            " Try `searcher='torch:device=auto'`."
        )
    return Engine(torch.device(name))
