"""Full statistics (Gharbi, Malisiewicz, Paris and Durand, 2012): a covariance for each shape."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.arrays import Arrays, Floats, Shape
from lookalike.core.errors import LookalikeError
from lookalike.statistics.gaussian import Gaussian, Statistics
from lookalike.store import bundles
from lookalike.store.layer import Layer
from lookalike.store.scope import Scope
from lookalike.store.windows import positions

WINDOWS = 50_000
MOST_DIMENSIONS = 16_384
_CACHE_BYTES = 500_000_000
_GAUSSIANS = WeakKeyDictionary[Layer, dict[Shape, tuple[list[int], Gaussian]]]()
"""Those last used, oldest first, each with its bundle's stamp."""
_LOCK = threading.Lock()  # a fit takes every thread and much memory, so one runs at a time


@dataclass(eq=False)
class Eigen(Gaussian):
    """A covariance that is held whole, with its eigenvalues and, as rows, its eigenvectors."""

    mean: Floats
    covariance: Floats
    values: Floats
    vectors: Floats

    def _flat(self, windows: Floats) -> Floats:
        return np.asarray(windows, np.float32).reshape(-1, self.mean.size)

    def dot(self, windows: Floats) -> Floats:
        return (self._flat(windows) @ self.covariance).reshape(windows.shape)

    def solve(self, windows: Floats, ridge: float, *, tikhonov: bool = False) -> Floats:
        values = self.values
        above, below = (values, values**2 + ridge**2) if tikhonov else (1, values + ridge)
        # Without a ridge, directions that never vary are left out, as by a pseudo-inverse.
        gains = np.divide(above, below, out=np.zeros_like(values), where=below > 0)
        along = self._flat(windows) @ self.vectors.T
        return np.asarray((along * gains) @ self.vectors).reshape(windows.shape)

    def matrix(self) -> Floats:
        return self.covariance.copy()


@dataclass(frozen=True)
class Full:
    """Fits each shape when it is first asked for, and keeps it inside the index's codec."""

    layer: Layer
    execution: Execution
    stand_in: Statistics
    """For a shape that no picture holds, of which there is nothing to sample, or to find."""

    def gaussian(self, shape: Shape) -> Gaussian:
        """Return the Gaussian of windows of this shape."""
        bundle = _bundle(self.layer, shape)
        with _LOCK:
            cache = _GAUSSIANS.setdefault(self.layer.opened, {})
            stamp, gaussian = cache.pop(shape, (None, None))
            if gaussian is None or stamp != bundles.stamp(bundle, "values", 1):
                gaussian = self._load(shape)
            cache[shape] = bundles.stamp(bundle, "values", 1), gaussian
            while (
                len(cache) > 2 and sum(8 * _size(self.layer, s) ** 2 for s in cache) > _CACHE_BYTES
            ):
                del cache[next(iter(cache))]
        return gaussian

    def _load(self, shape: Shape) -> Gaussian:
        snapshot, windows = self.layer.snapshot, WINDOWS
        padding, segments = self.layer.traits.padding, self.layer.segments.values()
        if not any(np.dot(*positions(s.levels, shape, padding)) for s in segments):
            return self.stand_in.gaussian(shape)

        def usable(arrays: Arrays) -> bool:
            nonlocal windows  # a refit is as thorough as the fit that it replaces
            windows, pages, min_size = arrays["sample"].tolist()
            return bool(
                snapshot.pages < 2 * pages and min_size == (snapshot.manifest.min_size or 0)
            )

        arrays = bundles.keep_bundle(
            _bundle(self.layer, shape),
            lambda: _compute(self.layer, shape, windows, self.execution),
            usable,
        )
        return Eigen(*(arrays[key] for key in ("mean", "covariance", "values", "vectors")))


def fit_full(layer: Layer, shape: Shape, windows: int | None, execution: Execution) -> None:
    """Fit a shape now, in place of whatever is stored for it."""
    longest = layer.traits.longest_side
    if not all(1 <= side <= longest for side in shape):
        raise LookalikeError(
            f"A template has 1 to {longest} cells a side; got {shape[0]}x{shape[1]}."
        )
    if windows is not None and windows < 1:
        raise LookalikeError(f"`windows=` is at least 1; got {windows}.")
    with _LOCK:
        arrays = _compute(layer, shape, windows or WINDOWS, execution)
        try:
            bundles.place_bundle(_bundle(layer, shape), arrays, replace=True)
        except OSError as error:
            raise bundles.unwritable(layer.snapshot.root, error) from error


def _size(layer: Layer, shape: Shape) -> int:
    return shape[0] * shape[1] * layer.codec.channels


def _bundle(layer: Layer, shape: Shape) -> Path:
    return layer.codec_path / f"full-{shape[0]}x{shape[1]}"


def _compute(layer: Layer, shape: Shape, windows: int, execution: Execution) -> Arrays:
    snapshot, size = layer.snapshot, _size(layer, shape)
    if size > MOST_DIMENSIONS:
        raise LookalikeError(
            f"A template of {shape[0]}x{shape[1]} cells has {size:,} numbers, and a full"
            f" covariance takes at most {MOST_DIMENSIONS:,}. Use `background='collection'`."
        )
    logging.getLogger("lookalike").info(
        f"Fitting the full covariance of shape {shape[0]}x{shape[1]} to {windows:,} windows."
    )
    import scipy.linalg
    from threadpoolctl import threadpool_limits

    from lookalike.statistics.covariance import moments

    mean, precise = moments(Scope(layer), shape, windows, execution)
    covariance = precise.astype(np.float32)
    del precise
    with threadpool_limits(execution.threads):
        values, vectors = scipy.linalg.eigh(covariance, driver="evd")
    values[values < 10 * np.finfo(np.float32).eps * max(values[-1], 0)] = 0  # only rounding
    arrays: Arrays = {
        "mean": mean.astype(np.float32).reshape(*shape, -1),
        "covariance": covariance,
        "values": values,
        "vectors": vectors.T,
        "sample": np.array([windows, snapshot.pages, snapshot.manifest.min_size or 0], np.int64),
    }
    for array in arrays.values():
        array.flags.writeable = False  # searches share them
    return arrays
