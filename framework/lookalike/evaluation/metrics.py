"""Figures from rankings and ground truth alone."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lookalike.core.arrays import Doubles, Ints
from lookalike.core.boxes import Box, overlaps
from lookalike.evaluation.sets import LabelledBox, picture_name

OVERLAP = 0.5
"""The least intersection over union of a right box."""

BoxesByPicture = Mapping[str, Sequence[LabelledBox]]
"""The boxes of one label, by `picture_name`."""


class Scored(Protocol):
    """A box in a picture with a score, such as a `Hit`. It may have a `page`."""

    @property
    def image(self) -> str: ...
    @property
    def box(self) -> Box: ...
    @property
    def score(self) -> float: ...


Found = TypeVar("Found", bound=Scored)


class Detected(Scored, Protocol):
    """The same, with a class."""

    @property
    def label(self) -> str: ...


class ScoredBox(NamedTuple):
    """The plainest `Detected`."""

    image: str
    box: Box
    score: float
    label: str = ""
    page: int = 1


def picture_of(found: Scored | LabelledBox) -> str:
    """Return the `picture_name` of what a box is in."""
    return picture_name(found.image, getattr(found, "page", 1))


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision against recall along one ranking. With nothing to find, every average is 0."""

    ranks: Ints
    """Where the right answers are, rising, counted from 1. Ignored answers have no rank."""
    wanted: int
    """How many there are to find."""

    @classmethod
    def of(cls, right: ArrayLike, wanted: int) -> "Curve":
        """Return the curve of a ranking in which each answer is right or not."""
        return cls(np.flatnonzero(right) + 1, wanted)

    @property
    def precision(self) -> Doubles:
        """At each right answer."""
        return np.arange(1.0, len(self.ranks) + 1) / self.ranks

    @property
    def recall(self) -> Doubles:
        """At each right answer."""
        return np.arange(1.0, len(self.ranks) + 1) / max(self.wanted, 1)

    def within(self, rank: int) -> int:
        """Return how many of the first `rank` answers are right."""
        return int(np.searchsorted(self.ranks, rank, "right"))

    def interpolated(self, recalls: ArrayLike) -> Doubles:
        """Return the best precision at each recall or beyond, and 0 where it is never reached."""
        best = np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]
        return np.asarray(best[np.searchsorted(self.recall, np.asarray(recalls) - 1e-12)])

    @property
    def eleven_point(self) -> float:
        """Average precision as in VOC 2007."""
        return float(self.interpolated(np.linspace(0, 1, 11)).mean())

    @property
    def envelope(self) -> float:
        """Average precision as in VOC 2010 and later: the area under the envelope."""
        return float(self.interpolated(self.recall).sum()) / max(self.wanted, 1)

    @property
    def trapezoid(self) -> float:
        """Average precision as in Oxford Buildings, where precision starts at 1."""
        earlier = np.arange(len(self.ranks)) / np.maximum(self.ranks - 1, 1)
        earlier[self.ranks == 1] = 1
        return float(np.sum(earlier + self.precision)) / 2 / max(self.wanted, 1)


def truth_by_label(boxes: Iterable[LabelledBox]) -> dict[str, BoxesByPicture]:
    """Return the boxes by label, and then by picture."""
    truth: dict[str, dict[str, list[LabelledBox]]] = defaultdict(dict)
    for each in boxes:
        truth[each.label].setdefault(picture_of(each), []).append(each)
    return dict(truth)


def detection_curve(
    found: Iterable[Scored], truth: BoxesByPicture, overlap: float = OVERLAP
) -> Curve:
    """Return the curve of one class by VOC's rules.

    A box claims the object that it overlaps most. It is ignored if that one is difficult, and
    wrong if a better box has claimed it. Equal scores keep their order.
    """
    ranked = sorted(found, key=lambda each: -each.score)
    places = defaultdict(list)
    for place, each in enumerate(ranked):
        if (picture := picture_of(each)) in truth:
            places[picture].append(place)
    right, counted = np.zeros(len(ranked), bool), np.ones(len(ranked), bool)
    for picture, among in places.items():
        objects = truth[picture]
        shared = overlaps([ranked[place].box for place in among], [each.box for each in objects])
        claimed = set()
        for row in np.flatnonzero(shared.max(axis=1) >= overlap):
            nearest = int(shared[row].argmax())
            counted[among[row]] = not objects[nearest].difficult
            right[among[row]] = nearest not in claimed
            claimed.add(nearest)
    wanted = sum(not each.difficult for objects in truth.values() for each in objects)
    return Curve.of(right[counted], wanted)


def detection_curves(
    detections: Iterable[Detected], boxes: Iterable[LabelledBox], overlap: float = OVERLAP
) -> dict[str, Curve]:
    """Return the curve of each class that has an object to find, by sorted label."""
    by_label = defaultdict(list)
    for each in detections:
        by_label[each.label].append(each)
    curves = {
        label: detection_curve(by_label[label], truth, overlap)
        for label, truth in sorted(truth_by_label(boxes).items())
    }
    return {label: curve for label, curve in curves.items() if curve.wanted}


def average_precisions(
    detections: Iterable[Detected],
    boxes: Iterable[LabelledBox],
    *,
    eleven_point: bool = True,
    overlap: float = OVERLAP,
) -> dict[str, float]:
    """Return each class's AP: VOC 2007's, or without `eleven_point` that of later years."""
    return {
        label: curve.eleven_point if eleven_point else curve.envelope
        for label, curve in detection_curves(detections, boxes, overlap).items()
    }


def best_of_each(found: Iterable[Found]) -> list[Found]:
    """Return each picture's best box, best first."""
    best: dict[str, Found] = {}
    for each in sorted(found, key=lambda each: -each.score):
        best.setdefault(picture_of(each), each)
    return list(best.values())


def picture_curve(best: Iterable[Scored], truth: BoxesByPicture) -> Curve:
    """Return the curve of one box in each picture, which is right on any object of the label.

    A box that is only on difficult objects is ignored.
    """
    right = []
    for each in best:
        under = []
        if objects := truth.get(picture_of(each)):
            shared = overlaps(each.box, [one.box for one in objects])[0]
            under = [one for one, part in zip(objects, shared, strict=True) if part >= OVERLAP]
        if not under or not all(one.difficult for one in under):
            right.append(bool(under))
    wanted = sum(not all(one.difficult for one in objects) for objects in truth.values())
    return Curve.of(right, wanted)


def objects_figures(
    found: Iterable[Scored], truth: BoxesByPicture
) -> tuple[dict[str, float], Curve]:
    """Return one query's box_p10, box_ap100, image_p10 and image_success10, and its curve."""
    best = best_of_each(found)
    curve = picture_curve(best, truth)
    labelled = sum(picture_of(each) in truth for each in best[:10])
    area = float(curve.precision[: curve.within(100)].sum())
    return {
        "box_p10": curve.within(10) / 10,
        "box_ap100": area / max(min(curve.wanted, 100), 1),
        "image_p10": labelled / 10,
        "image_success10": float(labelled > 0),
    }, curve
