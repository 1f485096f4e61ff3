"""The plugin. torch loads when it is first used."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache, cached

from lookalike import Box, Bytes, Floats, LookalikeError, Segmenter, option
from lookalike_plugins.hub import Source, anchored

if TYPE_CHECKING:
    from lookalike_plugins.refiners.sam.network import Network

DEFAULT = "facebook/sam2.1-hiera-tiny"
_SOURCE = Source(
    "refiner",
    "sam",
    (),
    {DEFAULT: "de431c4043854a71d8101e17995dfe596bf101a5"},
    ("torch", "transformers"),
)
_STRIDE = 32


@dataclass(frozen=True)
class Sam(Segmenter):
    """Snaps each box to its object, and gives it a mask. Needs the extra `deep`."""

    name = "sam"

    model: str = option(DEFAULT, "a SAM 2 model's name on huggingface.co, or its folder")
    side: int = option(448, "pixels across the network's input", low=128, high=2048)
    margin: float = option(
        0.08, "share of a box that its middle prompt adds on each side", low=0, high=0.5
    )
    precision: str = option(
        "auto", "of the image encoder", choices=("auto", "float32", "bfloat16", "float16")
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.side % _STRIDE:
            raise LookalikeError(
                f"Option 'side' of refiner 'sam' is a multiple of {_STRIDE}; got {self.side}."
            )
        object.__setattr__(self, "model", anchored(self.model))

    @property
    def is_installed(self) -> bool:
        return _SOURCE.is_installed

    @property
    def resolution(self) -> int:
        return self.side

    def encode(self, pixels: Bytes) -> Any:
        return _network(self.model, self.side, self.precision).encode(pixels)

    def segment(self, encoding: Any, box: Box, exact: bool) -> Floats:
        from lookalike_plugins.refiners.sam.choice import object_in

        network = _network(self.model, self.side, self.precision)
        return object_in(box, self.margin, exact, partial(network.decode, encoding))


@cached(LRUCache(2), condition=threading.Condition())
def _network(model: str, side: int, precision: str) -> "Network":
    folder = _SOURCE.locate(model)
    from lookalike_plugins.refiners.sam.network import Network

    return Network(folder, side, precision)
