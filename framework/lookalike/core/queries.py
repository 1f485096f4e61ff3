"""What to look for."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from numpy.typing import NDArray
from PIL import Image

from lookalike.core.boxes import Box, BoxLike
from lookalike.core.errors import LookalikeError
from lookalike.core.hits import Hit, Point

PictureLike = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]
"""A path, the bytes of a file, a PIL image, or an array of grey, RGB or RGBA values."""

SMALLEST_BOX = 8
"""Pixels along a box's longer side."""


@dataclass(frozen=True, eq=False)
class Example:
    """A box in a picture. Without a box, the whole picture."""

    image: PictureLike
    box: BoxLike | None = None
    page: int = 1
    mirrored: bool = False
    """Whether to mirror it, and then turn it anticlockwise by `angle`, to face like the query."""
    angle: float = 0.0
    content: str = ""
    """A `Hit.content`, which the file must still have."""
    corners: tuple[Point, ...] = ()
    """A `Hit.corners`, which tell the size of a thing that lies obliquely in its box."""

    def __post_init__(self) -> None:
        if self.box is not None:
            object.__setattr__(self, "box", Box.of(self.box))

    @classmethod
    def of(cls, example: "Example | Hit") -> "Example":
        """Return a hit as an example that faces the way its query did."""
        if isinstance(example, Example):
            return example
        angle = example.angle if example.mirrored else -example.angle
        where = example.path, example.box, example.page
        # Corners that were never given are those of the box.
        oblique = example.angle % 90 and example.corners[0][1] != example.corners[1][1]
        corners = example.corners if oblique else ()
        return cls(*where, example.mirrored, angle, example.content, corners)

    def sides(self, across: float = 1, down: float = 1) -> tuple[float, float] | None:
        """Return the thing's own width and height, if known, in pixels stretched so much."""
        if not self.corners:
            return None
        first, second, _, last = ((x * across, y * down) for x, y in self.corners)
        return max(math.dist(first, second), 1), max(math.dist(first, last), 1)

    def box_within(self, width: int, height: int) -> Box:
        """Return the part of the box that is inside its picture, which has this size."""
        if self.box is None:
            return Box(0, 0, width, height)
        box = Box.of(self.box).clipped(width, height)
        if min(box.width, box.height) < 1:
            raise LookalikeError(
                f"The box {self.box} covers no whole pixel of its {width}×{height} picture."
                " A box is x,y,width,height in pixels."
            )
        if max(box.width, box.height) < SMALLEST_BOX:
            raise LookalikeError(
                f"The box {box} is too small to describe. Draw one at least {SMALLEST_BOX}"
                " pixels long."
            )
        return box


@dataclass(frozen=True, eq=False, init=False)
class Query:
    """Examples of what is wanted, and of what is not. The first gives the template its shape.

    text : words for what is wanted, in place of examples or beside them. Only a matcher that reads
        words, such as `owlvit`, then proposes matches.

    >>> face = Query([Example("query.jpg", (170, 60, 115, 130))], name="face")
    >>> Index("photos.zarr").search([face]).queries
    ('face',)
    """

    positives: tuple[Example, ...]
    negatives: tuple[Example, ...]
    name: str
    text: str

    def __init__(
        self,
        positives: Iterable[Example | Hit] = (),
        negatives: Iterable[Example | Hit] = (),
        name: str | None = None,
        *,
        text: str = "",
    ) -> None:
        object.__setattr__(self, "positives", tuple(map(Example.of, positives)))
        object.__setattr__(self, "negatives", tuple(map(Example.of, negatives)))
        if not isinstance(text, str):
            raise LookalikeError(f"`text=` is words, such as 'a red door'; got {text!r}.")
        object.__setattr__(self, "text", " ".join(text.split()))
        if not (self.positives or self.text):
            raise LookalikeError("A query needs at least one positive example, or else words.")
        image = self.positives[0].image if self.positives else None
        fallback = self.text or (
            Path(image).name if isinstance(image, str | os.PathLike) else "query"
        )
        object.__setattr__(self, "name", fallback if name is None else name)

    def with_feedback(
        self, right: Iterable[Example | Hit] = (), wrong: Iterable[Example | Hit] = ()
    ) -> "Query":
        """Return the query for the next round, having learnt from hits marked right and wrong."""
        positives, negatives = [*self.positives, *right], [*self.negatives, *wrong]
        return Query(positives, negatives, self.name, text=self.text)


def as_queries(
    query: PictureLike | Query | Sequence[Query] | None,
    box: BoxLike | None,
    page: int,
    text: str = "",
) -> list[Query]:
    """Return the queries that `Index.search` was given, in any of its forms."""
    if query is None:
        if box is not None:
            raise LookalikeError("A box needs the picture that it is in.")
        return [Query(text=text)]
    many = isinstance(query, list | tuple)
    if not many and not isinstance(query, Query):
        return [Query([Example(cast(PictureLike, query), box, page)], text=text)]
    queries = list(cast(Sequence[Query], query if many else [query]))
    if box is not None or text or not all(isinstance(each, Query) for each in queries):
        raise LookalikeError(
            "Give a picture and a box, or Query objects, which hold their own boxes and words."
        )
    # Hits are told apart by their query's name.
    repeats = Counter(each.name for each in queries)
    return [
        Query(each.positives, each.negatives, f"{each.name} #{number}", text=each.text)
        if repeats[each.name] > 1
        else each
        for number, each in enumerate(queries, 1)
    ]
