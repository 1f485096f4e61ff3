"""The experiments: which queries are asked, and how a ranking is judged."""

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from lookalike.core.errors import LookalikeError
from lookalike.core.queries import Example, Query
from lookalike.evaluation.metrics import (
    BoxesByPicture,
    Curve,
    Scored,
    best_of_each,
    detection_curve,
    objects_figures,
    picture_of,
    truth_by_label,
)
from lookalike.evaluation.neighbours import label_by_neighbours
from lookalike.evaluation.sets import LabelledBox, LabelledQuery, LabelledSet, picture_name

Labelled = TypeVar("Labelled", LabelledBox, LabelledQuery)
Judgement = tuple[dict[str, float], Curve]
"""One query's figures, of which NaN ones do not apply to it, and its curve."""

SMALLEST_QUERY = 32
"""Pixels along the shorter side of a box that may be drawn as a query."""
FOLDS = 5
MOST_NEIGHBOURS = 35


class Trial(NamedTuple):
    """A query in an experiment."""

    asked: LabelledQuery
    withheld: frozenset[str] = frozenset()
    """The gallery's pictures that it is not to find, by `picture_name`."""
    fold: int | None = None


class Protocol(ABC):
    """An experiment on one set. It never sees a method, only rankings.

    training : the split that queries and negatives come from, if not the gallery
    sample : how many queries to draw
    """

    name: ClassVar[str]
    layouts: ClassVar[tuple[str, ...]]
    depth: ClassVar[int | None]
    """How many pictures are ranked unless the user says. None is all of them."""
    draws: ClassVar[bool] = False
    """Whether the queries are drawn from labelled boxes, and are not the set's own."""

    def __init__(
        self, gallery: LabelledSet, training: LabelledSet | None, sample: int | None, seed: int
    ) -> None:
        self.gallery, self.training = gallery, training
        self._truth = truth_by_label(gallery.boxes)
        self.trials = self.draw(sample, np.random.default_rng(seed))
        if not self.trials:
            raise LookalikeError(
                f"{gallery.path} has too few objects to draw queries for {self.name!r}: they"
                f" need sides of {SMALLEST_QUERY} pixels, and not to be difficult."
            )

    def draw(self, sample: int | None, random: np.random.Generator) -> list[Trial]:
        """Return the trials: by default, the set's own queries."""
        queries = self.gallery.queries
        return list(map(Trial, _balanced(queries, sample or len(queries), random)))

    def keep_apart(self) -> list[str]:
        """Withhold from a drawn query any copy of its picture, and return a note on those."""
        trials = enumerate(self.trials)
        firsts = {at: first for at, trial in trials for first in trial.asked.query.positives[:1]}
        copies, names = self.gallery.copies([Path(str(each.image)) for each in firsts.values()]), []
        for at, first in firsts.items():
            trial, path, page = self.trials[at], Path(str(first.image)), first.page
            same = {
                picture_name(image, page) for image in copies[path]
            } & self.gallery.pictures.keys()
            if same - {None if self.training else trial.asked.picture}:
                names.append(trial.asked.query.name)
                if self.draws:
                    self.trials[at] = trial._replace(withheld=trial.withheld | same)
        effect = "They may not find it" if self.draws else "Finding it flatters every method"
        line = (
            f"{len(names):,} of {len(firsts):,} queries have a copy of their picture in the gallery"
        )
        return [f"{line}, such as {names[0]!r}. {effect}."] if names else []

    def judge(self, trial: Trial, found: Iterable[Scored]) -> Judgement:
        """Return what a query's hits are worth. Only each picture's best counts."""
        truth = self._truth.get(trial.asked.label, {})
        if trial.withheld:
            truth = {name: boxes for name, boxes in truth.items() if name not in trial.withheld}
        ranking = [each for each in best_of_each(found) if picture_of(each) not in trial.withheld]
        return self.figures(trial.asked, ranking, truth)

    @abstractmethod
    def figures(
        self, asked: LabelledQuery, ranking: list[Scored], truth: BoxesByPicture
    ) -> Judgement:
        """Judge one box from each picture, best first."""


class Objects(Protocol):
    """A set's own query boxes, against its gallery's labelled boxes."""

    name, layouts, depth = "objects", ("objects",), 100

    def figures(
        self, asked: LabelledQuery, ranking: list[Scored], truth: BoxesByPicture
    ) -> Judgement:
        return objects_figures(ranking, truth)


class Retrieval(Protocol):
    """One box finds its class, with recall out of all its objects (Gharbi et al., 2012)."""

    name, layouts, depth = "retrieval", ("voc", "coco", "yolo"), 500
    draws = True

    def draw(self, sample: int | None, random: np.random.Generator) -> list[Trial]:
        source = self.training or self.gallery
        findable = {each.label for each in self.gallery.boxes if not each.difficult}
        boxes = [each for each in _usable(source) if each.label in findable]
        return [
            Trial(_query(source, box), frozenset(() if self.training else [picture_of(box)]))
            for box in _balanced(boxes, sample or 10 * len(findable), random)
        ]

    def figures(
        self, asked: LabelledQuery, ranking: list[Scored], truth: BoxesByPicture
    ) -> Judgement:
        curve = detection_curve(ranking, truth)
        return {
            "ap": curve.envelope,
            "ap11": curve.eleven_point,
            "box_p10": curve.within(10) / 10,
            "recall": len(curve.ranks) / max(curve.wanted, 1),
        }, curve


class Success(Protocol):
    """Whether the best ten pictures show the class, in five sets (Banerji and Sinha)."""

    name, layouts, depth = "success", ("voc", "coco", "yolo"), 10
    draws = True

    def draw(self, sample: int | None, random: np.random.Generator) -> list[Trial]:
        by_area = sorted(_usable(self.gallery), key=lambda each: each.box.width * each.box.height)
        largest = sorted({picture_of(each): each for each in by_area}.values())
        size = min(sample or 100, len(largest) // FOLDS)
        shuffled, trials = random.permutation(len(largest)), []
        for fold in range(FOLDS):
            boxes = [largest[at] for at in shuffled[fold::FOLDS][:size]]
            withheld = frozenset(map(picture_of, boxes))
            trials += [Trial(_query(self.gallery, box), withheld, fold + 1) for box in boxes]
        return trials

    def figures(
        self, asked: LabelledQuery, ranking: list[Scored], truth: BoxesByPicture
    ) -> Judgement:
        figures, curve = objects_figures(ranking, truth)
        return {
            "image_success10": figures["image_success10"],
            "image_p10": figures["image_p10"],
            "box_success10": float(figures["box_p10"] > 0),
            "box_p10": figures["box_p10"],
        }, curve


class Oxford(Protocol):
    """Landmarks. Only mAP, as its authors define it, counts the query's own picture."""

    name, layouts, depth = "oxford", ("oxford",), None

    def draw(self, sample: int | None, random: np.random.Generator) -> list[Trial]:
        self._landmarks = self.gallery.shown()
        return super().draw(sample, random)

    def figures(
        self, asked: LabelledQuery, ranking: list[Scored], truth: BoxesByPicture
    ) -> Judgement:
        right = [each.image in asked.relevant for each in ranking if each.image not in asked.junk]
        curve = Curve.of(right, len(asked.relevant))
        others = [each for each in ranking if each.image != asked.image]

        def success(wanted: frozenset[str], removed: frozenset[str]) -> float:
            names = (each.image for each in others if each.image not in removed)
            found = not wanted.isdisjoint(itertools.islice(names, 10))
            return float(found) if wanted - {asked.image} else math.nan

        figures = {
            "map": curve.trapezoid if curve.wanted else math.nan,
            "success10": success(asked.relevant, asked.junk),
            "junk_success10": success(asked.junk, asked.relevant),
        }
        for k in range(1, MOST_NEIGHBOURS + 1):
            guess = label_by_neighbours(others[:k], self._landmarks, k)
            figures[f"knn{k}"] = float(guess == asked.label)
        return figures, curve


PROTOCOLS: dict[str, type[Protocol]] = {
    each.name: each for each in (Objects, Retrieval, Success, Oxford)
}


def protocol_for(gallery: LabelledSet, name: str | None) -> type[Protocol]:
    """Return the protocol of this name, or the usual one for the set."""
    fitting = [key for key, each in PROTOCOLS.items() if gallery.layout in each.layouts]
    if name is not None and name.lower() not in fitting:
        raise LookalikeError(
            f"A set in the {gallery.layout} layout has no protocol {name!r}."
            f" Choose from {', '.join(fitting)}."
        )
    return PROTOCOLS[(name or fitting[0]).lower()]


def _usable(source: LabelledSet) -> list[LabelledBox]:
    boxes = dict.fromkeys(source.boxes)
    return [each for each in boxes if not each.difficult and min(each.box[2:]) >= SMALLEST_QUERY]


def _query(source: LabelledSet, each: LabelledBox) -> LabelledQuery:
    example = Example(source.folder / each.image, each.box, each.page)
    query = Query([example], name=f"{each.label}:{picture_of(each)}@{each.box}")
    return LabelledQuery(query, each.label, each.image)


def _balanced(items: Sequence[Labelled], count: int, random: np.random.Generator) -> list[Labelled]:
    """Draw from each label in turn, so that a smaller draw is part of a larger one."""
    drawn, turns = defaultdict[str, int](int), []
    for at in random.permutation(len(items)):
        drawn[items[at].label] += 1
        turns.append((drawn[items[at].label], at))
    turns.sort(key=lambda turn: turn[0])
    return [items[at] for at in sorted(at for _, at in turns[:count])]
