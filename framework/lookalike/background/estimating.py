"""Estimate stationary statistics from an index, out of core."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask.bag
import numpy as np
import scipy.fft

from lookalike.arrays import Doubles, Floats, Shape
from lookalike.background.stationary import Stationary
from lookalike.background.suiting import representatives
from lookalike.index.bundles import write_bundle
from lookalike.index.manifest import write_manifest
from lookalike.index.segment import Segment
from lookalike.index.snapshot import Snapshot
from lookalike.progress import Progress
from lookalike.runners import Runner
from lookalike.search.scope import Scope, groups

Pictures = Sequence[tuple[Segment, int]]

_CHUNK_CELLS = 400_000
_TILE_SIDES = 5
"""Levels are cut into tiles of at most this many times the reach, so transforms stay small."""


def store_background(
    snapshot: Snapshot,
    pictures: int | None,
    threads: int,
    progress: Progress,
    sample: int | None = None,
) -> Stationary:
    """Fit and store the collection's own statistics. The caller holds the writer's lock.

    sample : `Manifest.background_sample`, unless the user asked for them
    """
    statistics = estimate(snapshot, pictures, threads, progress)
    manifest = snapshot.manifest
    arrays = {"mean": statistics.mean, "offsets": statistics.offsets}
    manifest.background = write_bundle(snapshot.root, "background", arrays)
    manifest.background_pages, manifest.background_sample = snapshot.pages, sample
    write_manifest(snapshot.root, manifest)
    return statistics


def estimate(
    snapshot: Snapshot, pictures: int | None, threads: int, progress: Progress
) -> Stationary:
    """Return the statistics of `representatives`, which do not depend on segments or workers."""
    chosen, runner = representatives(Scope(snapshot), pictures), snapshot.runner(threads)
    places = [(snapshot.segments[row["segment"]], int(row["picture"])) for row in chosen]
    chunks = [
        ([places[n] for n in at],) for _, at in groups(chosen["cells"].cumsum() // _CHUNK_CELLS)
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


def _grids(pictures: Pictures) -> Iterator[Floats]:
    return (segment.grid(level) for segment, at in pictures for level in segment.levels_of(at))


def _sum_cells(pictures: Pictures) -> Doubles:
    """Return each channel's sum, followed by the count of cells."""
    sums = np.zeros(pictures[0][0].codec.channels + 1)
    for grid in _grids(pictures):
        sums += [*grid.sum(axis=(0, 1), dtype=np.float64), grid.shape[0] * grid.shape[1]]
    return sums


def _sum_products(pictures: Pictures, mean: Floats, reach: int) -> Doubles:
    return offset_products((grid - mean for grid in _grids(pictures)), len(mean), reach)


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
