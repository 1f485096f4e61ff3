"""The work of the refiner `align` on one query: what to examine, and how that changes scores."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from lookalike import (
    Context,
    Flags,
    Floats,
    Ints,
    Table,
    leaders,
    picture_keys,
    ranks_within,
    set_poses,
)
from lookalike_plugins.refiners.align.options import AlignOptions
from lookalike_plugins.refiners.align.pattern import Pattern
from lookalike_plugins.refiners.align.verdicts import Judge, Verdict

SAME = 20.0
"""Verified copies score more than this, and all else less."""
_BATCH = 8
"""Places of each route that are examined before deciding whether to go on."""
_ONE_PLACE = 0.4  # the overlap above which poses are rivals
_AGREE = 0.3  # and above which two routes point to one place
_PROMISING = 0.5  # of the likely score. A scan gives any copy that it can see far more.
_UNRELATED = 2.5
"""The template's usual response where a pose has been fitted to something else."""


class Aligner:
    """Goes down each route's candidates, for as long as it finds something there."""

    def __init__(self, options: AlignOptions, context: Context) -> None:
        self._options, self._context, self._judge = options, context, Judge(options, context)
        self._patterns = list(map(Pattern, context.examples))
        self._cleaned: set[int] = set()
        """The examples for which a cleaner copy stands in."""
        self._likely = context.feature.traits.likely_score

    def refine(self, given: Table, apart: bool) -> Table:
        """Return the candidates with new scores, and those that fit with new poses."""
        options, candidates, proposed = self._options, given.copy(), given["support"] > 0
        candidates["score"][proposed] += options.template * (_UNRELATED - options.chance)
        believed = given["score"] >= self._likely
        for row, verdict in self._verdicts(given, apart).items():
            self._record(candidates[row : row + 1], verdict, given["score"][row])
            believed[row] |= verdict.comparison is not None
        alike = ~candidates["verified"]
        _add_agreement(candidates, given["score"], proposed & alike, ~proposed & alike, believed)
        candidates["score"][alike] = below_same(candidates["score"][alike])
        return candidates

    def _verdicts(self, candidates: Table, apart: bool) -> dict[int, Verdict]:
        """Return verdicts by row. They start again if a cleaner copy takes an example's place."""
        verdicts = dict[int, Verdict]()
        for row, verdict in self._examined(candidates, apart):
            example = int(candidates["example"][row])
            if verdict.cleaner and example not in self._cleaned:
                self._cleaned.add(example)
                self._patterns[example] = Pattern(verdict.cleaner)
                return self._verdicts(candidates, apart)
            verdicts[row] = verdict
        return verdicts

    def _examined(self, candidates: Table, apart: bool) -> Iterator[tuple[int, Verdict]]:
        keys, proposed = picture_keys(candidates), candidates["support"] > 0
        scanned = np.flatnonzero(~proposed & (candidates["score"] > _PROMISING * self._likely))
        if not apart:
            scanned = scanned[ranks_within(keys[scanned]) == 0]

        def examine(rivals: Ints) -> tuple[int, Verdict] | None:
            patterns = [self._patterns[example] for example in candidates["example"][rivals]]
            found = self._judge.best(candidates[rivals], patterns)
            return found and (int(rivals[found[0]]), found[1])

        settled = set[int]()  # pictures that hold a copy, and need no further look
        for rows in (np.flatnonzero(proposed), scanned):
            places = (each for each in _by_place(candidates, rows) if keys[each[0]] not in settled)
            batch = list(islice(places, _BATCH))
            while batch and len(settled) < self._context.top:
                yield from (found := list(filter(None, self._context.map(examine, batch))))
                settled.update(keys[row] for row, verdict in found if verdict.same and not apart)
                batch, fruitful = list(islice(places, _BATCH)), any(v.comparison for _, v in found)
                if batch and not fruitful and candidates["score"][batch[0][0]] < self._likely:
                    break

    def _record(self, candidate: Table, verdict: Verdict, score: float) -> None:
        """Write a verdict into its candidate, which came with this score."""
        options, comparison, proposed = (
            self._options,
            verdict.comparison,
            candidate["support"][0] > 0,
        )
        if comparison and verdict.same:
            candidate["score"], candidate["verified"] = SAME * (1 + comparison.correlation), True
        elif comparison or proposed:
            usual = options.chance if proposed else options.significant
            candidate["score"] = score + options.template * (max(verdict.response, 0) - usual)
        # A scan's box stands unless the pixels agree, as any round thing fits at any angle.
        if comparison and (proposed or comparison.correlation >= options.correlation):
            set_poses(candidate, verdict.pose[:2], comparison.outline())


def _add_agreement(
    candidates: Table, scanned_scores: Floats, proposed: Flags, scanned: Flags, believed: Flags
) -> None:
    """Add the scores of a scan and a matcher that point to one place, as independent evidence.

    The sum goes to the proposal if its pose is believed, and otherwise to the scan's box.
    """
    rows, keys = np.flatnonzero(proposed | scanned), picture_keys(candidates)
    first = np.where(scanned[rows], scanned_scores[rows], -np.inf)  # so that the scan's boxes lead
    led_by = rows[leaders(candidates["box"][rows], first, _AGREE, groups=keys[rows])]
    agree = proposed[rows] & scanned[led_by]
    own, other, scores = rows[agree], led_by[agree], candidates["score"]
    sums = scores[own] + np.maximum(scanned_scores[other], 0)
    np.maximum.at(scores, np.where(believed[own], own, other), sums)


def below_same(scores: Floats) -> Floats:
    """Return scores with those over half of `SAME` bent, so that they stay under it."""
    knee = SAME / 2
    over = np.maximum(scores - knee, 0)
    return np.asarray(np.minimum(scores, knee) + knee * over / (knee + over))


def _by_place(candidates: Table, rows: Ints) -> Iterator[Ints]:
    """Yield some rows in groups that overlap, in the order of each group's best."""
    some = candidates[rows]
    led_by = leaders(some["box"], some["score"], _ONE_PLACE, groups=picture_keys(some))
    for leader in np.flatnonzero(led_by == np.arange(len(rows))):
        yield rows[led_by == leader]
