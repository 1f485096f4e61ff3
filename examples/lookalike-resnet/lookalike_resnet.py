"""A pretrained network as a feature: the third stage of timm's ResNet-18.

lookalike index FOLDER --feature resnet
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from lookalike import (
    Bytes,
    Feature,
    Floats,
    LookalikeError,
    Plugin,
    Shape,
    Traits,
    hookimpl,
    pool,
    resize,
)

MODEL = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
"""Pinned, since an index is of no use with other weights than its own."""
STRIDE, CHANNELS = 16, 256
LOADING = threading.Lock()


@cache
def network() -> Callable[[Bytes], Floats]:
    """Return a function from RGB pixels to (rows, columns, 256) activations of unit length.

    Its layers are those of `timm.create_model(..., features_only=True, out_indices=[3])`, which
    can take their place. Written out, they need no torchvision.
    """
    # These are slow to import, and every command lists the plugins.
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    try:
        weights = load_file(hf_hub_download(MODEL, "model.safetensors", revision=REVISION))
    except OSError as error:  # the command line shows a LookalikeError as one line
        raise LookalikeError(
            f"Cannot get {MODEL}. Check the connection to huggingface.co."
        ) from error
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])  # ImageNet's

    def layer(x: torch.Tensor, convolution: str, norm: str, stride: int = 1) -> torch.Tensor:
        filters = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    @torch.inference_mode()
    def activations(pixels: Bytes) -> Floats:
        x = ((torch.tensor(pixels) / 255 - mean) / deviation)[None].permute(0, 3, 1, 2)
        x = functional.max_pool2d(layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for block in (f"layer{stage}.{number}" for stage in (1, 2, 3) for number in (0, 1)):
            halves = f"{block}.downsample.0.weight" in weights
            inner = layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1).relu()
            if halves:
                x = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
            x = (x + layer(inner, f"{block}.conv2", f"{block}.bn2")).relu()
        # At unit length, a few strong cells cannot outweigh the rest of a window.
        return functional.normalize(x[0].permute(1, 2, 0), dim=2).contiguous().numpy()

    return activations


@dataclass(frozen=True)
class ResNet(Feature):
    """Activations of a ResNet-18 that was trained on ImageNet."""

    name = "resnet"

    @property
    def traits(self) -> Traits:
        # The defaults suit HOG's many small cells. A network's are few, wide and costly.
        return Traits(
            cell=STRIDE,
            channels=CHANNELS,
            # About a tenth of a cell's total variance.
            ridge=0.05,
            # Each cell sees far beyond its own pixels, so a small template says enough.
            template_cells=36,
            longest_side=10,
            # An object is found down to 4 cells across, without a second, smaller template.
            smallest_object=4,
            smaller_template=False,
            # Time and the index's size grow with this. It is a picture of about 450 × 340.
            picture_cells=600,
            # The activations change slowly with scale, so few levels will do.
            levels_per_octave=2,
            # A query's cells are worked out with this many cells of their real surroundings.
            margin=2,
            # Most objects match a pooled level, so the query is made twice as fine and pooled too.
            detail=2,
            # The index keeps the leading principal channels, the first 64 in seven bits.
            kept_channels=128,
            precise_channels=64,
            # No order of the channels mirrors a cell, so a mirrored query is described anew.
            mirror=None,
            # One cell tells what it is a part of, so a hit's box can be fitted to the object.
            refinement="outline",
        )

    @property
    def identity(self) -> str:
        """The default runs the network, whose last digits differ between CPUs."""
        return f"{MODEL}@{REVISION} layer3"

    def cells(self, pixels: Bytes) -> Floats:
        with LOADING:  # several threads start at once
            activations = network()
        return activations(pixels)

    def pyramid(self, pixels: Bytes, shapes: Sequence[Shape]) -> list[Floats]:
        """The network runs once, where the default would run it for each level."""
        rows, columns = shapes[0]
        finest = self.cells(resize(pixels, rows * STRIDE, columns * STRIDE))
        return [finest, *(pool(finest, shape) for shape in shapes[1:])]


@hookimpl
def lookalike_plugins() -> list[type[Plugin]]:
    return [ResNet]
