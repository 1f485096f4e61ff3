"""The mean and covariance of sampled windows of one shape, out of core."""

import gc
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Doubles, Floats, Shape, Table
from lookalike.statistics.estimation import add_up
from lookalike.store.sampling import sample_windows
from lookalike.store.scope import Scope

CHUNK = 8192
"""The most windows in one product: enough to hide the cost of adding up its result."""
ROUND = 16 * CHUNK
"""The most windows in one dask graph, so that memory does not grow with their number."""
_MEMORY_BYTES = 1_200_000_000
_CENTRING = 1024


def draw(scope: Scope, shape: Shape, count: int, seed: int = 0) -> Iterator[Table]:
    """Yield about `count` windows, in rounds that are each a fair sample."""
    rounds = math.ceil(count / ROUND)
    for number in range(rounds):
        yield sample_windows(scope, shape, (count + number) // rounds, seed * rounds + number)


def in_chunks(windows: Table) -> list[Table]:
    """Split a round into chunks, each of windows that lie close together in the index."""
    ordered = windows[np.lexsort((windows["y"], windows["level"], windows["segment"]))]
    return np.array_split(ordered, 2 * math.ceil(len(windows) / (2 * CHUNK)))


def moments(
    scope: Scope, shape: Shape, count: int, execution: Execution
) -> tuple[Doubles, Doubles]:
    """Return the (d,) mean and (d, d) covariance of the windows of `draw`, flattened.

    Each chunk is centred on a rough mean, so that its float32 product loses nothing to
    cancellation. The products are added in float64, and then moved to the true mean.
    """
    size = shape[0] * shape[1] * scope.layer.codec.channels
    # A worker holds a chunk and its copy, the product, and that and an earlier sum in float64.
    workers = min(execution.threads, max(_MEMORY_BYTES // (8 * CHUNK * size + 20 * size**2), 2))
    runner = replace(execution, threads=workers).runner(scope.layer.codec_path)
    runner.require([scope.layer.feature])
    sums, drawn, centre = np.zeros((size + 1, size)), 0, None
    for windows in draw(scope, shape, count):
        if centre is None:
            centre = scope.cut(windows[:_CENTRING], shape).mean(axis=0)

        def report(
            stage: str, done: int, total: int, at: int = drawn, n: int = len(windows)
        ) -> None:
            execution.progress(stage, at + n * done // total, count)

        chunks = [(scope, chunk, centre) for chunk in in_chunks(windows)]
        sums += add_up(_scatter, chunks, runner, report, f"Covariance of {shape[0]}x{shape[1]}")
        drawn += len(windows)
        gc.collect(1)  # a finished graph has cycles, which would keep its windows
    assert centre is not None
    sums /= drawn
    covariance, offset = sums[:-1], sums[-1]
    covariance -= np.outer(offset, offset)
    return centre.ravel() + offset, covariance


def _scatter(scope: Scope, windows: Table, centre: Floats) -> Doubles:
    """Return the sum of the centred windows' outer products, and their own sum as a last row."""
    cells = scope.cut(windows, (centre.shape[0], centre.shape[1]))
    cells -= centre
    rows = cells.reshape(len(windows), centre.size)
    sums = np.empty((centre.size + 1, centre.size))
    sums[:-1] = rows.T @ rows  # NumPy sees the symmetry, and calls syrk without the GIL
    sums[-1] = np.ones(len(rows), np.float32) @ rows
    return sums
