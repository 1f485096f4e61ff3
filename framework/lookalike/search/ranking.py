"""One ranking, for one query, from all that its features and matchers have found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.suppression import leaders, suppress
from lookalike.core.arrays import Flags, Table
from lookalike.core.candidates import CANDIDATE, joined, picture_keys
from lookalike.core.queries import Query
from lookalike.interfaces.refiner import Refiner
from lookalike.interfaces.searcher import Quota
from lookalike.search.candidates import OVERLAP, best_first, in_pictures, nested, separate
from lookalike.search.confidence import LIKELY, Scale, chance, given_copies
from lookalike.search.dense import DenseRoute, Fitted
from lookalike.search.kinds import Kinds, Likeness
from lookalike.search.lookup import POSES, LookupRoute
from lookalike.search.refinement import Chain
from lookalike.search.settings import MOST_PER_IMAGE, Settings
from lookalike.search.shortlists import Own, best_of_each_picture
from lookalike.search.specimens import Specimens

_SAME_BOX = 0.5
_FURTHER = 16  # matchers are asked for at least so many matches, so that few change none of them


@dataclass(frozen=True, eq=False)
class Prepared:
    """A query that is ready for every route."""

    query: Query
    fitted: list[Fitted]
    """By feature. Words have none."""
    plans: list[Any]
    """By matcher."""
    own: Own
    specimens: Specimens


class Routes(NamedTuple):
    """A search's sources of candidates. A candidate's `source` is a position in the two, joined."""

    scans: Sequence[DenseRoute]
    lookups: Sequence[LookupRoute]
    joint: Sequence[Refiner]
    likely: float
    """The first feature's likely score. All scores are put on its scale."""


class Ranking:
    """Candidates are of two families, which meet on the scale of their confidences.

    Those with the query's *shape* come from templates and poses, and go through the joint refiners
    just as if the index held nothing else. Those of its *kind* come from networks.
    """

    def __init__(self, routes: Routes, settings: Settings, prepared: Prepared) -> None:
        self._routes, self._settings, self._prepared = routes, settings, prepared
        self._scans = list(zip(routes.scans, prepared.fitted, strict=False))
        self._plans, fitted = list(prepared.plans), prepared.fitted
        self._joint = Chain(routes.joint, fitted[0].context) if fitted else None
        features = [route.feature.traits.finds_kinds for route in routes.scans]
        matchers = [route.matcher.finds_kinds for route in routes.lookups]
        self._finds_kinds = np.array([*features, *matchers], np.bool_)
        # Refiners that the user names see everything, and a pose's needs some scan's windows.
        self._kinds_are_refined = bool(self._joint and routes.joint) and (
            settings.refiners is not None
            or all(features)
            or any(r.matcher.finds_kinds and r.matcher.refinement != "none" for r in routes.lookups)
        )
        likeness = None
        if any(features) and any(matchers):
            first = features.index(True)
            likeness = Likeness(routes.scans[first], fitted[first] if fitted else None)
        self._kinds, self._scale = Kinds(likeness), Scale.of(routes.likely)
        self._shape_scale, self._copies = self._scale, 0

    def matches(self, windows: Sequence[Table], proposals: Table, quota: Quota) -> Table:
        """Return the matches in the best pictures, which come best first.

        quota : what `proposals` were made under
        """
        settings = self._settings
        judged = [
            route.judge(fitted, found)
            for (route, fitted), found in zip(self._scans, windows, strict=False)
        ]
        proposals = self._learn(judged, proposals, quota)
        ranked = separate(self._fused(judged, proposals, apart=False), 1)
        matches = best = self._wanted(ranked)[: settings.top]
        if settings.per_image != 1 and len(best):
            matches = self._with_further(best)
            self._copies = max(self._copies, self._count_copies(matches))
            matches = self._wanted(matches)
        if settings.weak:
            rest = in_pictures(ranked, matches, invert=True)[: settings.top]
            matches = joined([matches, rest], CANDIDATE)
        matches["confidence"] = given_copies(matches, self._copies, self._of_a_kind(matches))
        if not self._is_calibrated:
            matches["confidence"] = np.nan
        return matches

    @property
    def _is_calibrated(self) -> bool:
        return all(fitted.is_calibrated for fitted in self._prepared.fitted[:1])

    def _of_a_kind(self, candidates: Table) -> Flags:
        return np.asarray(self._finds_kinds[candidates["source"]])

    def _rivals(self, ranked: Table) -> Table:
        """An example that is indexed finds itself, which says nothing of other matches."""
        return ranked.compress(~ranked["verified"] & ~self._prepared.specimens.among(ranked))

    def _count_copies(self, candidates: Table) -> int:
        copies = separate(candidates.compress(candidates["verified"]), MOST_PER_IMAGE)
        return int(np.sum(~self._prepared.specimens.among(copies)))

    def _learn(self, judged: Sequence[Table], proposals: Table, quota: Quota) -> Table:
        """Set the standards for things of the kind. Return the proposals, once queries expand."""
        for source, found in enumerate(judged):
            if self._finds_kinds[source]:
                self._kinds.learn_scan(source, *self._scans[source], self._rivals(found))
        if not len(rivals := self._rivals(proposals.compress(self._of_a_kind(proposals)))):
            return proposals
        teachers = self._kinds.learn_proposals(rivals)
        weights = self._kinds.expand(teachers)
        for number, route in enumerate(self._routes.lookups):
            if (plan := route.expand(self._plans[number], teachers, weights)) is not None:
                self._plans[number] = plan
                (again,) = route.propose([plan], [self._prepared.own], quota)
                others = proposals.compress(proposals["source"] != route.source)
                proposals = joined([others, again], CANDIDATE)
        rivals = self._rivals(proposals.compress(self._of_a_kind(proposals)))
        if len(rivals):
            self._kinds.learn_proposals(rivals)
        return proposals

    def _worth(self, source: int) -> float:
        """Return what puts a feature's scores on the first's scale: their likely scores agree."""
        return self._routes.likely / self._routes.scans[source].feature.traits.likely_score

    def _fused(self, judged: Sequence[Table], proposals: Table, *, apart: bool) -> Table:
        """Return all routes' candidates, with scores on one scale and confidences."""
        shapes, scanned = [], {}
        for source, found in enumerate(judged):
            found["source"] = source
            if source:  # its window is no use with the first feature's probes
                found["probe"] = -1
            if self._finds_kinds[source]:
                scanned[source] = found
            else:
                found["score"] *= self._worth(source)
                shapes.append(found)
        if not self._settings.mirror:
            proposals = proposals.compress(~proposals["mirrored"])
        of_a_kind = self._of_a_kind(proposals)
        kinds = self._kinds.judge(scanned, proposals.compress(of_a_kind), apart=apart)
        if not self._is_alone:
            kinds["score"] = self._scale.scores(kinds["confidence"])

        shapes.append(proposals.compress(~of_a_kind))
        if self._kinds_are_refined:
            shapes, kinds = [*shapes, kinds], kinds[:0]
        pooled = best_first(joined(shapes, CANDIDATE))
        pooled = self._joint(pooled, apart=apart) if self._joint else pooled
        shaped = ~self._of_a_kind(pooled)
        if not apart:
            self._copies = self._count_copies(pooled)
            self._shape_scale = Scale.of(self._routes.likely, self._rivals(pooled[shaped]))
        pooled["confidence"][shaped] = chance(self._shape_scale.log_odds(pooled["score"][shaped]))
        if len(kinds) and len(pooled):
            kinds["score"] = self._scale.scores(given_copies(kinds, self._copies, True))
            return self._seconded(pooled, kinds)
        return joined([pooled, kinds], CANDIDATE)

    @property
    def _is_alone(self) -> bool:
        """Whether one feature is all that searches, and so keeps its own scores."""
        return len(self._scans) == 1 and all(plan is None for plan in self._plans)

    def _seconded(self, shapes: Table, kinds: Table) -> Table:
        """Return both families. Where a likely shape is also of the kind, its pose is the truer."""
        sure = shapes.compress(shapes["score"] >= self._routes.likely)
        both = joined([sure, kinds], CANDIDATE)
        led_by = leaders(both["box"], -np.arange(len(both)), _SAME_BOX, groups=picture_keys(both))
        seconds = (led_by < len(sure)) & (np.arange(len(both)) >= len(sure))
        for field in ("score", "confidence"):
            np.maximum.at(both[field], led_by[seconds], both[field][seconds])
        unsure = shapes.compress(shapes["score"] < self._routes.likely)
        return joined([both.compress(~seconds), unsure], CANDIDATE)

    def _wanted(self, matches: Table) -> Table:
        """Return those that pass the user's cut, if there is one."""
        if self._settings.min_score is not None:
            return matches.compress(matches["score"] >= self._settings.min_score)
        if self._settings.per_image == "all":
            confidences = given_copies(matches, self._copies, self._of_a_kind(matches))
            return matches.compress((confidences >= LIKELY) & self._is_calibrated)
        return matches

    def _least(self, source: int) -> float:
        """Return the score of a feature's own below which its further matches are not wanted."""
        least = self._settings.min_score
        if least is None and self._settings.per_image != "all":
            return -math.inf
        if not self._finds_kinds[source]:
            if least is None or (self._routes.joint and least > self._routes.likely):
                least = self._routes.likely  # a joint refiner may yet raise it to the user's cut
            return least / self._worth(source)
        if least is None:
            return self._kinds.least(source, LIKELY)
        if self._is_alone:
            return least
        return self._kinds.least(source, float(chance(self._scale.log_odds(least))))

    def _with_further(self, best: Table) -> Table:
        """Return each picture's best match, unchanged, and then its others."""
        limit = MOST_PER_IMAGE if self._settings.per_image == "all" else self._settings.per_image
        judged = [
            route.every_match(fitted, best, limit, self._least(source))
            for source, (route, fitted) in enumerate(self._scans)
        ]
        quota, proposals = Quota(POSES * max(limit, _FURTHER), len(best)), []
        for route, plan in zip(self._routes.lookups, self._plans, strict=True):
            (found,) = route.within(best).propose([plan], [set()], quota)
            most = None if route.matcher.finds_kinds else POSES * limit
            proposals.append(best_of_each_picture(found, most))
        further = self._fused(judged, joined(proposals, CANDIDATE), apart=True)
        further = best_first(in_pictures(self._wanted(further), best))
        both = joined([best, further], CANDIDATE)
        keys = picture_keys(both)
        kept = suppress(both["box"], -np.arange(len(both)), OVERLAP, limit, keys)
        places = {key: place for place, key in enumerate(keys[: len(best)].tolist())}
        order = np.argsort([places[key] for key in keys[kept].tolist()], kind="stable")
        matches = both.take(kept[order])
        # A dog's head is much like a dog, and so is a pack of them, but neither is one more.
        matches["confidence"][nested(matches) & self._of_a_kind(matches)] *= LIKELY
        return matches
