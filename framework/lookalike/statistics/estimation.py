"""Estimate stationary statistics from an index, out of core."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.bag
import numpy as np
import scipy.fft

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Runner
from lookalike.core.arrays import Doubles, Floats, Shape, Table
from lookalike.core.candidates import groups
from lookalike.core.progress import Progress
from lookalike.statistics.sample import Tile, tiles_of
from lookalike.statistics.stationary import Stationary
from lookalike.store.scope import Scope

_CHUNK_CELLS = 400_000
_SPECTRA_BYTES = 128 << 20  # a thin tile's spectrum is many times its own size


def estimate(scope: Scope, rows: Table, execution: Execution) -> Stationary:
    """Return the statistics of some pictures. They do not depend on segments or workers."""
    runner, progress = execution.runner(scope.layer.codec_path), execution.progress
    tiles = list(tiles_of(scope, rows))
    ends = np.cumsum([math.prod(tile.shape) for tile in tiles])
    chunks = [([tiles[n] for n in at],) for _, at in groups(ends // _CHUNK_CELLS)]
    reach = scope.layer.traits.longest_side - 1

    sums = add_up(_sum_cells, chunks, runner, progress, "Averaging")
    count, mean = sums[-1], (sums[:-1] / sums[-1]).astype(np.float32)
    products = add_up(
        _sum_products, [(*chunk, mean, reach) for chunk in chunks], runner, progress, "Correlating"
    )
    # One count for every offset keeps each covariance matrix positive semi-definite.
    return Stationary(mean, (products / count).astype(np.float32))


def add_up(
    work: Callable[..., Doubles],
    chunks: Sequence[tuple[Any, ...]],
    runner: Runner,
    progress: Progress,
    stage: str,
) -> Doubles:
    """Return the sum of `work(*chunk)` by a dask graph, which holds few results at once."""
    graph = (
        dask.bag.from_sequence(chunks, partition_size=1).starmap(work).fold(np.add, split_every=2)
    )
    return np.asarray(runner.compute(graph, progress, stage))


def _sum_cells(tiles: Sequence[Tile]) -> Doubles:
    """Return each channel's sum, followed by the count of cells."""
    sums = [[*t.cells().sum(axis=(0, 1), dtype=np.float64), math.prod(t.shape)] for t in tiles]
    return np.asarray(np.sum(sums, axis=0))


def _sum_products(tiles: Sequence[Tile], mean: Floats, reach: int) -> Doubles:
    return offset_products((tile.cells() - mean for tile in tiles), len(mean), reach)


def offset_products(grids: Iterator[Floats], channels: int, reach: int) -> Doubles:
    """Return the sums of cell times offset cell, laid out like `Stationary.offsets`."""
    by_period: dict[Shape, list[Floats]] = defaultdict(list)
    for grid in grids:
        # Few distinct periods, each long enough that no offset wraps round.
        rows, columns = ((-(-n // (reach + 1)) + 1) * (reach + 1) for n in grid.shape[:2])
        by_period[rows, columns].append(grid)

    sums = np.zeros((reach + 1, 2 * reach + 1, channels, channels))
    for (rows, columns), tiles in by_period.items():
        power = np.zeros((rows, columns // 2 + 1, channels, channels), np.complex64)
        count = max(_SPECTRA_BYTES * channels // power.nbytes, 1)
        for start in range(0, len(tiles), count):
            some = tiles[start : start + count]
            spectra = np.stack([scipy.fft.rfft2(t, (rows, columns), axes=(0, 1)) for t in some], 2)
            power += spectra.conj().swapaxes(2, 3) @ spectra
        lags = scipy.fft.irfft(scipy.fft.ifft(power, axis=0)[: reach + 1], columns, axis=1)
        sums += lags[:, np.arange(-reach, reach + 1)]
    return sums
