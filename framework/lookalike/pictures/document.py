"""What every decoder offers."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from PIL import Image

from lookalike.core.boxes import Box
from lookalike.pictures.geometry import Size


class UnreadableError(Exception):
    """Holds the plain cause. `reading` adds the source, and raises it as a PictureError."""


class Decoded(NamedTuple):
    """The upright pixels, in RGB or L, that a region touches."""

    image: Image.Image
    whole: Size
    """The whole page's size at their resolution."""


class Document(ABC):
    """An open file of pages, counted from 0. Opening it decodes no pixels."""

    pages = 1
    ours = False
    """Whether it is marked as one of our own results."""

    @abstractmethod
    def size(self, page: int) -> Size:
        """Return a page's upright width and height."""

    def aspect(self, page: int) -> float:
        """Return the width over the height of a page's upright pixels."""
        return 1

    @abstractmethod
    def decode(self, page: int, share: float, region: Box) -> Decoded:
        """Return a region at one to two times `share` of its resolution.

        region : in shares of the page's sides
        """

    def differs_from_format_1(self) -> bool:
        """Whether the cells that an index of format 1 holds may be of other pixels than these."""
        return False

    def close(self) -> None:  # noqa: B027
        """Free whatever the decoder holds."""


def missing_extra(kind: str, extra: str) -> UnreadableError:
    """Return the error for a format whose decoder is optional and not installed."""
    return UnreadableError(f'{kind} needs the {extra} extra: pip install "lookalike[{extra}]"')
