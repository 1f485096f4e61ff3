"""HOG as VLFeat defines it (Vedaldi and Fulkerson, 2008), which the EFM-HOG paper uses."""

from dataclasses import dataclass

from lookalike import Bytes, Feature, Floats, Traits, option
from lookalike_plugins.features.hog import MIRROR

# Nine orientations under each of four blocks. Mirroring swaps the left and right blocks.
_BLOCKS_MIRROR = tuple(9 * block + (9 - k) % 9 for block in (1, 0, 3, 2) for k in range(9))


@dataclass(frozen=True)
class VlfeatHog(Feature):
    """VLFeat's HOG, of pixels from 0 to 255: 31 channels, or Dalal and Triggs's 36."""

    name = "vlfeat-hog"

    variant: str = option("uoctti", "which channels a cell has", choices=("uoctti", "dalaltriggs"))
    bilinear: bool = option(False, "share each gradient between its two nearest directions")

    @property
    def traits(self) -> Traits:
        mirror = MIRROR if self.variant == "uoctti" else _BLOCKS_MIRROR
        return Traits(cell=8, channels=len(mirror), precise_channels=8, mirror=mirror)

    @property
    def identity(self) -> str:
        return "1"

    def cells(self, pixels: Bytes) -> Floats:
        from lookalike_plugins.features.gradients import describe

        return describe(pixels, 8, soft=self.bilinear, floor=1e-4, blocks=self.variant != "uoctti")
