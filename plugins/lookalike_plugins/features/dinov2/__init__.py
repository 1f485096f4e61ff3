"""Patch tokens of DINOv2 (Oquab et al., 2023)."""

import importlib.util
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from lookalike import Bytes, Feature, Floats, LookalikeError, Shape, Traits, option, pool
from lookalike_plugins.features.dinov2.checkpoint import design_of, fingerprint
from lookalike_plugins.hub import anchored

Network = Callable[[Bytes], Floats]

_LOADING = threading.Lock()
_TILE = 32
_HALO = 3
"""A larger grid is worked out in tiles that see this many cells of their neighbours."""


@dataclass(frozen=True)
class Dinov2(Feature):
    """A pretrained network's patch tokens: best for things of the same kind. Needs `deep`."""

    name = "dinov2"

    model: str = option(
        "facebook/dinov2-small", "NAME or NAME@REVISION on huggingface.co, or a folder"
    )
    tokens: int = option(400, "patches in a picture", low=64, high=_TILE**2)
    precision: str = option(
        "auto",
        "by default, the fastest that the hardware has",
        choices=("auto", "float32", "bfloat16", "float16", "int8"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "model", anchored(self.model))

    @property
    def traits(self) -> Traits:
        cell, channels = design_of(self.model)[:2]
        return Traits(
            cell=cell,
            channels=channels,
            template_cells=25,
            longest_side=8,
            smallest_object=4,
            smaller_template=False,
            picture_cells=self.tokens,
            levels_per_octave=2,
            detail=2,
            kept_channels=128,
            precise_channels=80,
            mirror=tuple(range(channels)),
            finds_kinds=True,
            likely_score=6,
            refinement="outline",
        )

    @property
    def identity(self) -> str:
        return fingerprint(self.model)

    def cells(self, pixels: Bytes) -> Floats:
        return self._cells(pixels, for_query=False)

    def _cells(self, pixels: Bytes, *, for_query: bool) -> Floats:
        with _LOADING:
            network = (_with_numpy if for_query else _fastest)(self.model, self.precision)
        cell = self.traits.cell
        rows, columns = pixels.shape[0] // cell, pixels.shape[1] // cell
        if rows * columns <= 1.1 * _TILE**2:
            return network(pixels[np.newaxis])[0]  # type: ignore[no-any-return]
        # Attention takes the square of a grid's size, so a large one is cut up.
        cells = np.empty((rows, columns, self.traits.channels), np.float32)
        for y in range(0, rows, _TILE - 2 * _HALO):
            for x in range(0, columns, _TILE - 2 * _HALO):
                top, left = max(y - _HALO, 0), max(x - _HALO, 0)
                tile = pixels[top * cell :, left * cell :][: _TILE * cell, : _TILE * cell]
                tokens = network(tile[np.newaxis])[0, y - top :, x - left :]
                cells[y : y + tokens.shape[0], x : x + tokens.shape[1]] = tokens
        return cells

    def pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        return self._pyramid(pixels, shapes, for_query=False)

    def query_pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        """A query takes far less time on the CPU than torch takes to start."""
        return self._pyramid(pixels, shapes, for_query=True)

    def _pyramid(self, pixels: Bytes, shapes: Sequence[Shape], *, for_query: bool) -> list[Floats]:
        """The network runs once, and the coarser levels are averages of its grid."""
        (rows, columns), cell = shapes[0], self.traits.cell
        image = Image.fromarray(pixels).resize(
            (columns * cell, rows * cell), Image.Resampling.BICUBIC
        )
        finest = self._cells(np.asarray(image), for_query=for_query)
        return [finest, *(pool(finest, shape) for shape in shapes[1:])]


@cache
def _with_numpy(model: str, precision: str) -> Network:
    from lookalike_plugins.byte_products import IS_FAST
    from lookalike_plugins.features.dinov2.transformer import Transformer
    from lookalike_plugins.features.dinov2.with_numpy import WithNumpy

    in_bytes = precision == "int8" or (precision == "auto" and IS_FAST)
    return Transformer(model, WithNumpy(in_bytes))


@cache
def _fastest(model: str, precision: str) -> Network:
    if precision != "int8" and importlib.util.find_spec("torch"):
        from lookalike_plugins.features.dinov2.with_torch import Shared, choose

        if arithmetic := choose(precision):
            return Shared(model, arithmetic)
    elif precision.endswith("16"):
        raise LookalikeError(f"dinov2:precision={precision} needs torch. Run: pip install torch")
    return _with_numpy(model, precision)
