"""Snap boxes to their objects, and give them masks, with a `Segmenter`."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from lookalike.compute.threads import parallel, usable_cpus
from lookalike.core.arrays import Doubles, Floats
from lookalike.core.boxes import Box, overlaps
from lookalike.core.errors import LookalikeError, PictureError
from lookalike.core.hits import Hit, Hits
from lookalike.core.marks import picture_of
from lookalike.core.masks import Mask
from lookalike.core.progress import Progress, silent
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.segmenter import Segmenter
from lookalike.output.names import printable
from lookalike.pictures.reader import read_picture
from lookalike.search.hits import whole_pixels

USUAL = "sam"
_VIEWS_KEPT = 64
_ROOM = 2
"""A view is at least so many times as long as its box, unless it is the whole picture."""
_LEAST_OVERLAP = 0.3
"""An outline that overlaps its box less is a part of the object, or something else."""
ONE_OBJECT = 0.85
"""Snapped boxes that overlap more have come to rest on one object."""
_SMOOTHING = 0.15  # of a cell of the segmenter's grid


def can_snap(registry: Registry | None = None) -> bool:
    """Return whether the usual segmenter is installed."""
    return Snapper(USUAL, registry).segmenter.is_installed


def snap(
    hits: Iterable[Hit],
    refiner: str | Refiner = USUAL,
    *,
    keep_boxes: bool = False,
    registry: Registry | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Hits:
    """Return the same hits, each with a mask and with the box round it.

    A hit is left as it is if it has a mask, if no object is found, or if its file is away.

    keep_boxes : only add masks. A verified copy always keeps its box.
    """
    given = hits if isinstance(hits, Hits) else Hits(hits)
    snapper, snapped = Snapper(refiner, registry, threads), list(given)
    for place, hit in snapper.each(given, [keep_boxes] * len(given), progress):
        snapped[place] = hit
    return given.with_hits(snapped, snapper.notes())


class Snapper:
    """One job of snapping. Views' encodings are kept from job to job."""

    def __init__(
        self, refiner: str | Refiner, registry: Registry | None, threads: int | None = None
    ) -> None:
        plugin = (registry or Registry()).resolve(Refiner, refiner)
        if not isinstance(plugin, Segmenter):
            raise LookalikeError(f"The refiner {plugin.name!r} gives no masks. Try {USUAL!r}.")
        self.segmenter, self._threads = plugin, threads or usable_cpus()
        self._unread = set[str]()

    def each(
        self, hits: Sequence[Hit], kept: Sequence[bool], progress: Progress
    ) -> Iterator[tuple[int, Hit]]:
        """Yield the position and the new form of each hit that gets a mask.

        kept : for each hit, whether it keeps its box
        """
        by_view = dict[tuple[tuple[str, int], Box], list[int]]()
        for place, hit in enumerate(hits):
            if hit.mask is None:
                by_view.setdefault((picture_of(hit), view_of(hit.box, hit.size)), []).append(place)

        def visit(places: list[int]) -> list[tuple[int, Hit]]:
            try:
                view, encoding = _encoded(self.segmenter, hits[places[0]])
            except PictureError as error:
                self._unread.add(printable(str(error)))
                return []
            return [(at, self._snapped(hits[at], kept[at], view, encoding)) for at in places]

        for found in parallel(visit, by_view.values(), self._threads, progress, "Snapping boxes"):
            yield from ((place, hit) for place, hit in found if hit.mask)

    def notes(self) -> list[str]:
        """Return a line if any picture could not be read."""
        if not self._unread:
            return []
        count, first = len(self._unread), min(self._unread)
        return [f"No box was snapped in {count:,} of the pictures. {first}"]

    def _snapped(self, hit: Hit, keep: bool, view: Box, encoding: Any) -> Hit:
        exact, inner = (
            keep or hit.verified,
            hit.box._replace(x=hit.box.x - view.x, y=hit.box.y - view.y),
        )
        grid = self.segmenter.segment(
            encoding, inner.scaled(1 / view.width, 1 / view.height), exact
        )
        return _outlined(hit, traced(grid, view), exact)


def without_repeats(hits: Iterable[Hit]) -> list[Hit]:
    """Return the hits, less those that have snapped to the object of an earlier one."""
    boxes, kept = dict[tuple[str, str, int], list[Box]](), []
    for hit in hits:
        earlier = boxes.setdefault((hit.query, hit.image, hit.page), [])
        if not (overlaps(hit.box, earlier) > ONE_OBJECT).any():
            earlier.append(hit.box)
            kept.append(hit)
    return kept


def view_of(box: Box, size: tuple[int, int]) -> Box:
    """Return the part of a picture to segment a box in.

    Views halve in size and step by quarters, so that neighbouring boxes tend to share one.
    """
    halvings = math.floor(math.log2(max(size) / (_ROOM * max(box.width, box.height))))
    side, spans = max(size) / 2 ** max(halvings, 0), []
    for start, length, whole in zip(box[:2], box[2:], size, strict=True):
        span = min(side, whole)
        first = round((start + (length - span) / 2) / (side / 4)) * side / 4
        spans.append((min(max(first, 0), whole - span), span))
    (x, width), (y, height) = spans
    return whole_pixels((x, y, width, height), size)


@cached(
    LRUCache(_VIEWS_KEPT),
    key=lambda segmenter, hit: (
        segmenter,
        hit.content or object(),
        hit.page,
        view_of(hit.box, hit.size),
    ),
    condition=threading.Condition(),
)
def _encoded(segmenter: Segmenter, hit: Hit) -> tuple[Box, Any]:
    """Return what the pixels that were read cover, which is the view or a little more."""
    view = view_of(hit.box, hit.size)
    share = segmenter.resolution / min(view.width, view.height)
    picture = read_picture(hit.path, hit.page, lambda *_: share, region=view, content=hit.content)
    return picture.part or view, segmenter.encode(picture.pixels)


def traced(grid: Floats, view: Box) -> list[list[Doubles]]:
    """Return the rings of each piece where a grid is above zero, in the picture's pixels."""
    from contourpy import contour_generator
    from skimage.measure import approximate_polygon

    # The grid's values lie at its cells' centres. Its border is carried on to the view's edge.
    xs, ys = (np.clip(np.arange(-0.5, cells + 1), 0, cells) for cells in grid.shape[::-1])
    tracer = contour_generator(xs, ys, np.pad(grid, 1, "edge"), fill_type="OuterOffset")
    cell, pieces = np.divide(view[2:], grid.shape[::-1]), []
    for points, offsets in zip(*tracer.filled(0, np.inf), strict=True):
        rings = [approximate_polygon(ring, _SMOOTHING) for ring in np.split(points, offsets[1:-1])]
        if len(rings[0]) > 3:  # its last point is its first
            pieces.append([ring[:-1] * cell + view[:2] for ring in rings if len(ring) > 3])
    return pieces


def _bounds(points: Doubles) -> Box:
    return Box(*points.min(axis=0), *np.ptp(points, axis=0))


def _outlined(hit: Hit, pieces: list[list[Doubles]], exact: bool) -> Hit:
    if exact:
        pieces = [piece for piece in pieces if overlaps(_bounds(piece[0]), hit.box).item()]
    if not pieces:
        return hit
    box = whole_pixels(_bounds(np.vstack([outer for outer, *_ in pieces])), hit.size)
    if overlaps(box, hit.box).item() < _LEAST_OVERLAP:
        return hit
    if exact:
        return replace(hit, mask=Mask.of(hit.box, pieces))
    # The pose follows the box, as a candidate's does.
    stretch = np.divide(box[2:], hit.box[2:])
    corners = (np.subtract(hit.corners, hit.box[:2]) * stretch + box[:2]).round(1).tolist()
    return replace(hit, box=box, corners=tuple(map(tuple, corners)), mask=Mask.of(box, pieces))
