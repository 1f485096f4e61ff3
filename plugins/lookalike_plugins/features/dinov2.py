"""Patch tokens of DINOv2 (Oquab et al., 2023)."""

import hashlib
import importlib.util
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from lookalike import Bytes, Feature, Floats, LookalikeError, Shape, Traits, option, pool

_FILES = ["config.json", "*.safetensors", "*.safetensors.index.json"]
_TILE = 32
_HALO = 3
"""A larger grid is worked out in tiles that see this many cells of their neighbours."""


@dataclass(frozen=True)
class Dinov2(Feature):
    """A pretrained network's patch tokens: best for things of the same kind. Needs `deep`."""

    name = "dinov2"

    model: str = option("facebook/dinov2-small", "a name on huggingface.co, or a folder")
    tokens: int = option(400, "patches in a picture", low=64, high=_TILE**2)
    precision: str = option(
        "auto",
        "by default, the fastest that the hardware has",
        choices=("auto", "float32", "bfloat16", "float16", "int8"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        folder = Path(self.model).expanduser()
        if folder.is_dir():  # the index records it, and may be opened from anywhere
            object.__setattr__(self, "model", str(folder.resolve()))

    @property
    def traits(self) -> Traits:
        cell, channels = _sizes(self.model)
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
            likely_score=6,
            refinement="outline",
        )

    @property
    def identity(self) -> str:
        return _fingerprint(self.model)

    def cells(self, pixels: Bytes) -> Floats:
        from lookalike_plugins.features.network import load_network

        network, cell = load_network(locate(self.model), self.precision), self.traits.cell
        rows, columns = pixels.shape[0] // cell, pixels.shape[1] // cell
        if rows * columns <= 1.1 * _TILE**2:
            return network.tokens(pixels)
        # Attention takes the square of a grid's size, so a large one is cut up.
        cells = np.empty((rows, columns, self.traits.channels), np.float32)
        for y in range(0, rows, _TILE - 2 * _HALO):
            for x in range(0, columns, _TILE - 2 * _HALO):
                top, left = max(y - _HALO, 0), max(x - _HALO, 0)
                tile = pixels[top * cell :, left * cell :][: _TILE * cell, : _TILE * cell]
                tokens = network.tokens(tile)[y - top :, x - left :]
                cells[y : y + tokens.shape[0], x : x + tokens.shape[1]] = tokens
        return cells

    def pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        """The network runs once, and the coarser levels are averages of its grid."""
        (rows, columns), cell = shapes[0], self.traits.cell
        image = Image.fromarray(pixels).resize(
            (columns * cell, rows * cell), Image.Resampling.BICUBIC
        )
        finest = self.cells(np.asarray(image))
        return [finest, *(pool(finest, shape) for shape in shapes[1:])]


@cache
def locate(model: str) -> Path:
    """Return the model's folder, downloading it only if it is not on this computer."""
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise LookalikeError(
            "The feature 'dinov2' needs the extra `deep`. In lookalike's source folder, run:"
            ' pip install ".[deep]"'
        )
    from huggingface_hub import snapshot_download

    folder, cause = Path(model), "it holds no config.json and .safetensors file"
    for offline in (True, False):
        if not Path(model).is_dir():
            try:
                folder = Path(
                    snapshot_download(model, allow_patterns=_FILES, local_files_only=offline)
                )
            except Exception as error:  # the hub's client and the network each fail in many ways
                cause = type(error).__name__
                continue
        if (folder / "config.json").is_file() and any(folder.glob("*.safetensors")):
            return folder
    raise LookalikeError(
        f"Cannot get the model {model!r} ({cause}). Check its name and the connection to"
        " huggingface.co, or download it elsewhere and give --feature dinov2:model=FOLDER."
    )


@cache
def _sizes(model: str) -> tuple[int, int]:
    """Return the pixels along a patch's side, and the numbers in a token."""
    try:
        config = json.loads((locate(model) / "config.json").read_bytes())
        if config["model_type"].startswith("dinov"):
            return int(config["patch_size"]), int(config["hidden_size"])
    except (ValueError, KeyError, TypeError):
        pass
    raise LookalikeError(f"{model!r} is not a DINOv2 model, to judge by its config.json.")


@cache
def _fingerprint(model: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(locate(model).glob("*.safetensors")):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return f"weights {digest.hexdigest()[:16]}"
