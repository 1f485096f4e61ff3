"""What a Feature promises."""

import numpy as np
from PIL import Image

from lookalike.compute.threads import serial_blas
from lookalike.core.arrays import Bytes, Floats, Shape
from lookalike.core.traits import Traits
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.testing.pictures import scene
from lookalike.testing.promises import (
    check_plugin,
    check_steady,
    promise,
    require,
    require_array,
    require_finite,
    require_same,
    shipped,
)
from lookalike.testing.testbed import Testbed

_SHAPES = ((9, 14), (9, 14), (13, 6), (1, 5), (4, 1))
_POSITIVE = (
    "cell", "channels", "ridge", "template_cells", "longest_side", "smallest_object",
    "picture_cells", "levels_per_octave", "detail", "kept_channels",
)  # fmt: skip


def check_feature(feature: Feature | str) -> None:
    """Raise `BrokenPromiseError` unless a feature, or the installed one so named, is sound."""
    plugin = Registry().resolve(Feature, feature)
    check_plugin(plugin)
    with promise(plugin, "its traits are possible"):
        _require_possible(traits := plugin.traits)
    pictures = [_pixels(seed, shape, traits) for seed, shape in enumerate(_SHAPES)]
    with serial_blas:
        _check_cells(plugin, pictures)
        check_steady(plugin, "cells", lambda copy, case: copy.cells(pictures[case]), len(pictures))
        _check_pyramid(plugin, "pyramid")
        _check_pyramid(plugin, "query_pyramid")
        if traits.mirror:
            _check_mirror(plugin, traits.mirror)
    with promise(plugin, "its identity is text, and the same in every copy"):
        first, second = plugin.identity, shipped(plugin).identity
        require(isinstance(first, str) and first == second, f"got {first!r}, and then {second!r}")
    with promise(plugin, "a search with it finds at least half of some planted objects"):
        Testbed(plugin).require_finds(0.5)


def _pixels(seed: int, shape: Shape, traits: Traits) -> Bytes:
    return np.asarray(scene(seed, (shape[1] * traits.cell, shape[0] * traits.cell)))


def _require_possible(traits: Traits) -> None:
    require(isinstance(traits, Traits), f"got a {type(traits).__name__}")
    for name in _POSITIVE:
        require(getattr(traits, name) > 0, f"{name} is {getattr(traits, name)}")
    require(traits.precise_channels % 4 == 0, "precise_channels is not a multiple of four")
    channels = list(range(traits.channels))
    if traits.mirror is not None:
        require(sorted(traits.mirror) == channels, "mirror does not name each channel once")
    if traits.orientations is not None:
        require(len(traits.orientations) == len(channels), "orientations is not one to a channel")


def _require_grid(grid: Floats, shape: Shape, traits: Traits) -> None:
    require_array(grid, np.float32)
    wanted = (*shape, traits.channels)
    require(grid.shape == wanted, f"got {grid.shape}, not {wanted}")


def _check_cells(feature: Feature, pictures: list[Bytes]) -> None:
    traits, copy = feature.traits, pictures[0].copy()
    with promise(feature, "`cells` returns float32 (rows, columns, channels)"):
        _require_grid(feature.cells(copy), _SHAPES[0], traits)
    with promise(feature, "`cells` only reads its pixels"):
        require(np.array_equal(copy, pictures[0]), "it changed them")
        first = feature.cells(pictures[0])
    with promise(feature, "`cells` returns a new array each time"):
        require(not np.shares_memory(first, feature.cells(pictures[1])), "two share their memory")
    with promise(feature, "`cells` takes a grid of any shape, down to one row or column"):
        grids = list(map(feature.cells, pictures))
        for grid, shape in zip(grids, _SHAPES, strict=True):
            _require_grid(grid, shape, traits)
    with promise(feature, "cells are finite, even in plain black or white"):
        plain = (Image.new("RGB", (3 * traits.cell,) * 2, colour) for colour in ("black", "white"))
        for grid in (*grids, *(feature.cells(np.asarray(image)) for image in plain)):
            require_finite(grid)


def _check_pyramid(feature: Feature, method: str) -> None:
    traits, pixels = feature.traits, np.asarray(scene(0, (203, 149)))
    shapes, pyramid = traits.shapes(203, 149), getattr(feature, method)
    with promise(feature, f"`{method}` returns finite float32 cells for each shape that is asked"):
        grids = pyramid(pixels, shapes)
        require(len(grids) == len(shapes), f"got {len(grids)} grids for {len(shapes)} shapes")
        for grid, shape in zip(grids, shapes, strict=True):
            _require_grid(grid, shape, traits)
            require_finite(grid)
    with promise(feature, f"`{method}` gives the same result for the same input"):
        for grid, again in zip(grids, pyramid(pixels, shapes), strict=True):
            require_same(grid, again)


def _check_mirror(feature: Feature, order: tuple[int, ...]) -> None:
    """A mirrored template need only be near the one that mirrored pixels would give."""
    pictures = [_pixels(seed, (12, 16), feature.traits) for seed in range(3)]
    with promise(feature, "`traits.mirror` turns cells into nearly those of the mirrored picture"):
        flipped = [np.asarray(Image.fromarray(pixels[:, ::-1])) for pixels in pictures]
        plain = np.array([feature.cells(pixels)[:, ::-1] for pixels in pictures], np.float64)
        wanted = np.array([feature.cells(pixels) for pixels in flipped], np.float64)
        plain, wanted = plain.reshape(-1, len(order)), wanted.reshape(-1, len(order))
        errors = np.mean((wanted - plain[:, order]) ** 2, axis=0)
        variances = wanted.var(axis=0) + 1e-12
        share = errors.sum() / variances.sum()
        require(share < 0.5, f"the squared error is {share:.0%} of the cells' variance")
        # A slip in a few channels hides in the total, so see if another, or a negated one, fits.
        squares = np.add.outer(np.mean(wanted**2, axis=0), np.mean(plain**2, axis=0))
        least = np.min(squares - 2 * np.abs(wanted.T @ plain) / len(plain), axis=1)
        wrong = np.flatnonzero(errors > 10 * least + 0.01 * variances)
        require(not len(wrong), f"it is wrong for channels {wrong.tolist()}")
