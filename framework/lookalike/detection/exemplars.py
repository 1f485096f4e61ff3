"""A labelled set's boxes, and their cells in an index."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Ints, Shape, Table
from lookalike.core.candidates import WINDOW, groups, picture_keys
from lookalike.core.errors import LookalikeError
from lookalike.core.queries import SMALLEST_BOX
from lookalike.evaluation.sets import LabelledBox, LabelledSet
from lookalike.store.layer import Layer
from lookalike.store.scope import Scope
from lookalike.store.segment import OWNER, ROWS
from lookalike.store.windows import warped_windows

MOST_A_CLASS = 5000


def clipped(boxes: Doubles, sizes: Doubles) -> Doubles:
    """Return the parts of (n, 4) boxes that are inside pictures of these (n, 2) sizes."""
    starts = np.clip(boxes[:, :2], 0, sizes)
    return np.hstack([starts, np.clip(boxes[:, :2] + boxes[:, 2:], 0, sizes) - starts])


@dataclass(frozen=True, eq=False)
class Truth:
    """A set's boxes, placed in an index. Each array has a row for each of `objects`."""

    scope: Scope
    """The set's pictures, with those that show nothing."""
    objects: Sequence[LabelledBox]
    places: Table
    """The segment and picture."""
    boxes: Doubles
    """Clipped to the picture."""

    @classmethod
    def of(cls, labelled: LabelledSet, names: Mapping[str, str], layer: Layer) -> "Truth":
        """names : the index's name for each of the set's files that it holds"""
        images = {name: image for image, name in names.items()}
        found = {
            (images[file.name], int(segment.pictures["page"][picture])): (number, picture)
            for number, segment in layer.segments.items()
            for file, picture in layer.snapshot.files(number)
            if file.name in images
        }

        def placed(pages: Sequence[tuple[str, int]]) -> Table:
            rows = np.zeros(len(pages), WINDOW)
            pairs = np.array([found[page] for page in pages]).reshape(-1, 2)
            rows["segment"], rows["picture"] = pairs.T
            return rows

        held = [page for page in labelled.pictures.values() if page in found]
        objects = [each for each in labelled.boxes if (each.image, each.page) in found]
        places = placed([(each.image, each.page) for each in objects])
        boxes = np.array([each.box for each in objects], np.float64).reshape(-1, 4)
        boxes = clipped(boxes, layer.sizes(places))
        return cls(Scope(layer).only(placed(held)), objects, places, boxes)

    @property
    def keys(self) -> Ints:
        """A number for each object that is the same within a picture."""
        return picture_keys(self.places)

    def exemplars(self, label: str) -> Ints:
        """Return the rows of a class's plain objects: all, or a seeded sample of very many."""
        plain = np.array([each.label == label and not each.difficult for each in self.objects])
        sides = np.sort(self.boxes[:, 2:], axis=1)
        rows = np.flatnonzero(plain & (sides[:, 0] >= 1) & (sides[:, 1] >= SMALLEST_BOX))
        return np.sort(np.random.default_rng(0).permutation(rows)[:MOST_A_CLASS])

    def classes(self, wanted: Sequence[str]) -> list[str]:
        """Return the labels that have an exemplar, sorted: all of them, or those wanted."""
        labels = sorted({each.label for each in self.objects})
        usable = [label for label in labels if len(self.exemplars(label))]
        if not usable:
            raise LookalikeError(
                f"The set has no box to learn from. One must be inside its picture, at least"
                f" {SMALLEST_BOX} pixels long, and not marked difficult."
            )
        if unknown := [label for label in wanted if label not in usable]:
            raise LookalikeError(
                f"The set has no usable box of {unknown[0]!r}. Choose from {', '.join(usable)}."
            )
        return sorted(set(wanted)) or usable

    def _shares(self, rows: Ints) -> Iterator[tuple[int, Ints, Ints, Doubles]]:
        """Yield each segment, which of the rows are in it, their pictures and relative boxes."""
        places = self.places[rows]
        boxes = self.boxes[rows] / np.tile(self.scope.layer.sizes(places), 2)
        for number, at in groups(places["segment"]):
            yield number, at, places["picture"][at], boxes[at]

    def cells_covered(self, rows: Ints) -> Doubles:
        """Return how many cells of its finest level each object covers."""
        cells = np.empty(len(rows))
        for number, at, pictures, boxes in self._shares(rows):
            segment = self.scope.layer.segments[number]
            finest = segment.levels[segment.pictures["level"][pictures], ROWS:OWNER]
            cells[at] = finest.prod(axis=1) * boxes[:, 2:].prod(axis=1)
        return cells

    def cut(self, rows: Ints, shape: Shape, extent: tuple[float, float]) -> Floats:
        """Return windows in the middle of which each object is stretched to `extent` cells."""
        windows, segments = np.empty(len(rows), WINDOW), self.scope.layer.segments
        for number, at, pictures, boxes in self._shares(rows):
            windows[at] = warped_windows(segments[number], pictures, boxes, shape, extent)
        windows["segment"] = self.places["segment"][rows]
        return self.scope.cut(windows, shape)
