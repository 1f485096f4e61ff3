"""Estimate stationary statistics from an index, out of core."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.bag
import numpy as np
import scipy.fft

from lookalike.arrays import Doubles, Floats, Ints, Shape
from lookalike.background.stationary import Stationary
from lookalike.index.bundles import write_bundle
from lookalike.index.manifest import write_manifest
from lookalike.index.segment import Segment
from lookalike.index.snapshot import Snapshot
from lookalike.progress import Progress
from lookalike.runners import Runner
from lookalike.search.scope import Scope

_SAMPLE_CELLS = 5_000_000
_USUAL_CHANNELS = 32  # the work grows with the square of the channels, so more get fewer cells
_CHUNK_CELLS = 400_000
_TILE_SIDES = 5
"""Levels are cut into tiles of at most this many times the reach, so transforms stay small."""


def store_background(
    snapshot: Snapshot, pictures: int | None, threads: int, progress: Progress
) -> Stationary:
    """Fit and store the collection's own statistics. The caller holds the writer's lock."""
    statistics = estimate(snapshot, pictures, threads, progress)
    manifest = snapshot.manifest
    arrays = {"mean": statistics.mean, "offsets": statistics.offsets}
    manifest.background = write_bundle(snapshot.root, "background", arrays)
    manifest.background_pages = snapshot.pages
    write_manifest(snapshot.root, manifest)
    return statistics


def estimate(
    snapshot: Snapshot, pictures: int | None, threads: int, progress: Progress
) -> Stationary:
    """Return the statistics of a seeded sample of pictures: by default, five million cells."""
    scope, runner = Scope(snapshot), snapshot.runner(threads)
    chosen = scope.shuffled(seed=0)
    cells = _SAMPLE_CELLS * min(_USUAL_CHANNELS / snapshot.codec.channels, 1) ** 2
    enough = pictures or int(np.searchsorted(np.cumsum(chosen["cells"]), cells)) + 1
    chunks = [
        (part.segment, part.pictures) for part in scope.only(chosen[:enough]).parts(_CHUNK_CELLS)
    ]
    reach = snapshot.feature.traits.longest_side - 1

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


def _grids(segment: Segment, pictures: Ints) -> Iterator[Floats]:
    return (segment.grid(level) for picture in pictures for level in segment.levels_of(picture))


def _sum_cells(segment: Segment, pictures: Ints) -> Doubles:
    """Return each channel's sum, followed by the count of cells."""
    sums = np.zeros(segment.codec.channels + 1)
    for grid in _grids(segment, pictures):
        sums += [*grid.sum(axis=(0, 1), dtype=np.float64), grid.shape[0] * grid.shape[1]]
    return sums


def _sum_products(segment: Segment, pictures: Ints, mean: Floats, reach: int) -> Doubles:
    return offset_products((grid - mean for grid in _grids(segment, pictures)), len(mean), reach)


def offset_products(grids: Iterator[Floats], channels: int, reach: int) -> Doubles:
    """Return the sums of cell times offset cell, laid out like `Stationary.offsets`."""
    side = _TILE_SIDES * (reach + 1)
    by_period: dict[Shape, list[Floats]] = defaultdict(list)
    for grid in grids:
        for y in range(0, grid.shape[0], side):
            for x in range(0, grid.shape[1], side):
                tile = grid[y : y + side, x : x + side]
                # Few distinct periods, each long enough that no offset wraps round.
                rows, columns = ((-(-n // (reach + 1)) + 1) * (reach + 1) for n in tile.shape[:2])
                by_period[rows, columns].append(tile)

    sums = np.zeros((reach + 1, 2 * reach + 1, channels, channels))
    for (rows, columns), tiles in by_period.items():
        spectra = np.stack(
            [scipy.fft.rfft2(tile, (rows, columns), axes=(0, 1)) for tile in tiles], 2
        )
        power = spectra.conj().swapaxes(2, 3) @ spectra
        lags = scipy.fft.irfft(scipy.fft.ifft(power, axis=0)[: reach + 1], columns, axis=1)
        sums += lags[:, np.arange(-reach, reach + 1)]
    return sums
