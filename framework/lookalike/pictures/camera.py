"""Develop camera RAW files."""

from typing import BinaryIO

from PIL import Image

from lookalike.core.boxes import Box
from lookalike.pictures.document import Decoded, Document, missing_extra
from lookalike.pictures.pixels import from_image, render


class CameraRaw(Document):
    """The sensor's picture with the camera's white balance, as LibRaw develops it."""

    def __init__(self, file: BinaryIO) -> None:
        try:
            import rawpy
        except ImportError:
            raise missing_extra("camera RAW", "raw") from None
        file.seek(0)
        self._raw = rawpy.imread(file)

    def size(self, page: int) -> tuple[int, int]:
        sizes = self._raw.sizes
        width, height, aspect = sizes.width, sizes.height, sizes.pixel_aspect
        # LibRaw stretches the picture until its pixels are square.
        width, height = round(width * max(aspect, 1)), round(height / min(aspect, 1))
        return (height, width) if sizes.flip & 4 else (width, height)

    def decode(self, page: int, share: float, region: Box) -> Decoded:
        width = self.size(page)[0]
        pixels = self._raw.postprocess(use_camera_wb=True, half_size=share <= 0.5)
        image = Image.fromarray(pixels.squeeze())
        return render(from_image(image), share * round(width / image.width), region)

    def close(self) -> None:
        self._raw.close()
