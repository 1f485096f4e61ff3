"""The motifs found so far. A place in a picture belongs to one of them."""

import math
from collections import Counter, defaultdict

import numpy as np

from lookalike.core.arrays import Doubles, Flags, Table
from lookalike.core.boxes import overlaps
from lookalike.core.candidates import mapped
from lookalike.search.candidates import OVERLAP

_SAME_PLACE = 0.5
_FORM, _STAMP = 1 / 3, 1 / 16
"""A copy that is so much of its picture may be a form, and what is so little of it, a stamp."""
_LARGEST_PART = 2.5  # times a copy's box, as links have rough boxes
_MOSTLY = 0.7
FIRM = 0.2
"""A firm copy has so much of the best one's support. Two woodcuts may share a border and hatching,
but few keypoints."""


def within(copy: np.void, boxes: Doubles, size: Doubles) -> tuple[Doubles, Flags, Flags]:
    """Return where boxes' centres lie in a copy, in shares; which are inside; and which are parts.

    size : of its picture
    """
    at = mapped(np.linalg.inv(copy["pose"])[:2], boxes[:, :2] + boxes[:, 2:] / 2)
    area = copy["box"][2] * copy["box"][3]
    shares = boxes[:, 2] * boxes[:, 3] / area
    inside = (np.abs(at - 0.5) < 0.55).all(axis=1) & (shares < _LARGEST_PART)
    return at, inside, inside & ((shares > _STAMP) | (area < _FORM * size.prod()))


def _detail(copies: Table) -> float:
    """The first copy is the query itself, and so says nothing."""
    others = copies[1:][copies["verified"][1:]]
    return math.log1p(float(np.median((others if len(others) else copies[1:])["support"])))


def _uncontested(copies: Table, places: dict[int, list[np.void]]) -> Table:
    """Return a motif without the doubtful copies that another verifies, if it can spare them."""

    def is_contested(copy: np.void) -> bool:
        sure = [each["box"] for each in places[int(copy["picture"])] if each["verified"]]
        return not copy["verified"] and overlaps(copy["box"], sure).max(initial=0) > OVERLAP

    left = copies.compress([not is_contested(copy) for copy in copies])
    return left if len(set(left["picture"])) > 1 else copies


class Motifs:
    """Takes in each seed's copies, as a new motif or as more of a known one."""

    def __init__(self, sizes: Doubles) -> None:
        self._sizes = sizes
        self._motifs: list[list[np.void]] = []
        self._waiting: list[np.void] = []
        self._places = defaultdict[int, list[np.void]](list)
        """By picture, the copies there."""

    def add(self, found: Table) -> Table:
        """Take in one thing's copies, and return those whose places are now accounted for.

        Where two pictures have firm copies, the others wait, as they may be firmly something else.
        """
        usual = np.sort(found["support"])[-2:].min(initial=np.inf)  # the best is the query itself
        is_firm = found["verified"] & (found["support"] >= FIRM * usual)
        waits = ~is_firm & (len(set(found["picture"][is_firm])) > 1)
        copies = found.compress(~waits)
        if len(set(copies["picture"])) < 2:
            return found[:0]
        known = [self._at(copy) for copy in copies]
        new = copies[[each is None for each in known]]
        motifs = Counter(int(each["motif"]) for each in known if each is not None)
        motif, shared = motifs.most_common(1)[0] if motifs else (0, 0)
        if shared >= max(min(2, len(new)), 1) and 4 * shared >= 3 * motifs.total():
            own, other = next(
                (own, other)
                for own, other in zip(copies, known, strict=True)
                if other is not None and other["motif"] == motif
            )
            found["pose"] = found["pose"] @ np.linalg.inv(own["pose"]) @ other["pose"]
            found["outline"], points = (
                other["outline"],
                mapped(found["pose"][:, :2], other["outline"]),
            )
            found["box"] = np.hstack([points.min(axis=1), np.ptp(points, axis=1)])
        elif len(set(new["picture"])) > 1 and len(new) > motifs.total():
            motif = len(self._motifs)
            self._motifs.append([])
        else:
            return copies
        found["motif"] = motif
        self._waiting += list(found[waits])
        for copy in found[~waits]:
            self._enter(copy)
        return copies

    def _enter(self, copy: np.void) -> None:
        if self._at(copy) is None:
            self._motifs[copy["motif"]].append(copy)
            self._places[int(copy["picture"])].append(copy)

    def _at(self, copy: np.void) -> np.void | None:
        there = self._places[int(copy["picture"])]
        shared = overlaps(copy["box"], [each["box"] for each in there])[0]
        return there[int(shared.argmax())] if shared.max(initial=0) > _SAME_PLACE else None

    def ranked(self) -> list[Table]:
        """Return each one's copies. The best has many pictures, and much detail that agrees.

        One that is mostly a part of motifs with more detail is left out.
        """
        for copy in sorted(self._waiting, key=lambda copy: -copy["score"]):
            self._enter(copy)
        kept, better = [], defaultdict[int, list[np.void]](list)
        for copies in sorted(map(np.array, self._motifs), key=_detail, reverse=True):
            parts = sum(self._is_part(copy, better[int(copy["picture"])]) for copy in copies)
            if parts < _MOSTLY * len(copies):
                kept.append(copies)
                for copy in copies:
                    better[int(copy["picture"])].append(copy)
        kept = [_uncontested(copies, better) for copies in kept]
        return sorted(kept, key=lambda each: -math.log(len(set(each["picture"]))) * _detail(each))

    def _is_part(self, copy: np.void, others: list[np.void]) -> bool:
        box, size = copy["box"][np.newaxis], self._sizes[copy["picture"]]
        return any(within(other, box, size)[2][0] for other in others)
