"""What every decoder offers."""

from abc import ABC, abstractmethod

from PIL import Image


class UnreadableError(Exception):
    """Holds the plain cause. `reading` adds the source, and raises it as a PictureError."""


class Document(ABC):
    """An open file of pages, counted from 0. Opening it decodes no pixels."""

    pages = 1
    ours = False
    """Whether it is marked as one of our own results."""

    @abstractmethod
    def size(self, page: int) -> tuple[int, int]:
        """Return a page's upright width and height."""

    @abstractmethod
    def decode(self, page: int, share: float) -> Image.Image:
        """Return a page, upright, in RGB or L, at one to two times `share` of its resolution."""

    def close(self) -> None:  # noqa: B027
        """Free whatever the decoder holds."""


def missing_extra(kind: str, extra: str) -> UnreadableError:
    """Return the error for a format whose decoder is optional and not installed."""
    return UnreadableError(f'{kind} needs the {extra} extra: pip install "lookalike[{extra}]"')
