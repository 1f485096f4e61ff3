"""Each query's most promising pictures, by their votes in a matcher's inverted files."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Runner
from lookalike.compute.threads import parallel
from lookalike.core.arrays import Ints
from lookalike.interfaces.matcher import Matcher
from lookalike.store.coverage import Coverage, Covered
from lookalike.store.postings import Visit

STAGE = "Looking up"


class _Best(NamedTuple):
    merits: Ints
    """A vote in the high half. Ties go by the picture's content, in the low."""
    keys: Ints


def shortlist(
    matcher: Matcher,
    plans: dict[int, Any],
    coverage: Coverage,
    length: int,
    execution: Execution,
    runner: Runner,
) -> dict[int, Ints]:
    """Return, by query, the `picture_keys` of up to so many pictures."""
    if not coverage.files:
        return {}
    visit = partial(matcher.visit, postings=coverage.postings)
    visits = dict(zip(plans, parallel(visit, plans.values(), execution.threads), strict=True))
    work, merge = partial(_vote, matcher, visits, length), partial(_merge, length)
    items = [(query, covered) for covered in coverage.files for query in plans]
    merged = runner.reduce(work, merge, items, _home, execution.progress, STAGE)
    return {query: best.keys for query, best in merged.items()}


def _home(item: tuple[int, Covered]) -> str:
    return item[1].file.path.name


def _vote(
    matcher: Matcher, visits: dict[int, Visit], length: int, item: tuple[int, Covered]
) -> dict[int, _Best]:
    query, covered = item
    votes = np.asarray(matcher.vote(visits[query], covered.file.lists(visits[query])), np.float32)
    pictures = np.flatnonzero((votes > 0) & covered.wanted)
    # Positive floats have the order of their bits.
    merits = votes[pictures].view(np.int32).astype(np.int64) << 32 | covered.file.ties[pictures]
    merits, pictures = _cut(_Best(merits, pictures), length)
    return {query: _Best(merits, covered.keys(pictures))}


def _merge(length: int, parts: Iterable[dict[int, _Best]]) -> dict[int, _Best]:
    kept: dict[int, _Best] = {}
    for part in parts:
        for query, best in part.items():
            both = zip(kept[query], best, strict=True) if query in kept else zip(best)
            kept[query] = _cut(_Best(*map(np.concatenate, both)), length)
    return kept


def _cut(best: _Best, length: int) -> _Best:
    if len(best.merits) <= length:
        return best
    at = np.argpartition(best.merits, -length)[-length:]
    return _Best(best.merits[at], best.keys[at])
