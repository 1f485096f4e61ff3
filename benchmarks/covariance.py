"""The full covariance: its speed against BLAS alone, its memory, and its agreement with NumPy."""

import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import typer
from scipy.linalg.blas import ssyrk
from threadpoolctl import threadpool_limits

from lookalike import Floats, Index
from lookalike.compute.execution import Execution
from lookalike.compute.threads import usable_cpus
from lookalike.statistics.covariance import draw, in_chunks, moments
from lookalike.statistics.full import WINDOWS
from lookalike.statistics.selection import choose_statistics
from lookalike.store.scope import Scope
from measuring import lookalike

SHAPE = (10, 10)


def syrk_rate(scope: Scope, windows: int, threads: int) -> float:
    """Return the windows a second of `syrk` on chunks that are already in memory, at its best."""
    some = in_chunks(next(draw(scope, SHAPE, windows)))[: 4 * threads]
    chunks = [scope.cut(chunk, SHAPE).reshape(len(chunk), -1) for chunk in some]
    total = np.zeros((chunks[0].shape[1],) * 2, np.float32, order="F")
    start = time.perf_counter()
    with threadpool_limits(threads):
        for chunk in chunks:
            ssyrk(1, chunk.T, beta=1, c=total, overwrite_c=True)
    middle = time.perf_counter()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda chunk: chunk.T @ chunk, chunks))
    return sum(map(len, chunks)) / min(middle - start, time.perf_counter() - middle)


def whitened(index: Path) -> Floats:
    """Return the unit templates that the stored covariance makes of some windows."""
    layer = Index(index).snapshots.open().layer()
    scope, gaussian = Scope(layer), choose_statistics(layer, "full", Execution()).gaussian(SHAPE)
    offsets = scope.cut(next(draw(scope, SHAPE, 50, seed=1000)), SHAPE) - gaussian.mean
    weights = gaussian.solve(offsets, layer.traits.ridge).reshape(len(offsets), -1)
    return weights / np.linalg.norm(weights, axis=1, keepdims=True)


def main(index: Path, windows: int = 1_000_000) -> None:
    """Time whole `lookalike background` commands on a copy of an index."""
    threads, scope = usable_cpus(), Scope(Index(index).snapshots.open().layer())
    print(f"{SHAPE[0] * SHAPE[1] * scope.layer.codec.channels:,} dimensions, {threads} threads")
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(index, Path(scratch) / "index")
        fit = ("background", "--index", copy, "--shape", f"{SHAPE[0]}x{SHAPE[1]}")
        lookalike(*fit[:-1], "3x3", "--windows", 10)  # compiles, if that is needed
        runs, templates = {}, {}
        for count in sorted({WINDOWS, windows // 10, windows}):
            runs[count], templates[count] = lookalike(*fit, "--windows", count), whitened(copy)

    rate = syrk_rate(scope, windows, threads)
    print(f"syrk alone: {rate:,.0f} windows a second")
    print("   windows seconds of syrk peak MB  cosine")
    for count, run in runs.items():
        share = count / run.seconds / rate
        cosine = np.sum(templates[count] * templates[windows], axis=1).mean()
        print(f"{count:10,} {run.seconds:7.1f} {share:7.0%} {run.megabytes:7,.0f} {cosine:7.3f}")

    few = 20_000
    rows = scope.cut(next(draw(scope, SHAPE, few)), SHAPE)
    wanted = np.cov(rows.reshape(len(rows), -1), rowvar=False, bias=True)
    error = np.abs(moments(scope, SHAPE, few, Execution(threads))[1] - wanted).max() / wanted.max()
    print(f"Greatest difference from numpy.cov of {few:,}, over its greatest entry: {error:.1e}")


if __name__ == "__main__":
    typer.run(main)
