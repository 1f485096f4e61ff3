"""Score windows from every channel, in floating point."""

from collections.abc import Sequence

import numpy as np

from lookalike.core.arrays import Floats, Table
from lookalike.core.candidates import groups
from lookalike.interfaces.searcher import Probe
from lookalike.store import cells as stored
from lookalike.store.segment import Segment
from lookalike.store.windows import positions

_CUT_AT_ONCE = 4096


def score_in_full(
    segment: Segment, probes: Sequence[Probe], windows: Table, padding: int
) -> Floats:
    """Return the scores of a segment's windows, from every channel and in floating point."""
    scores, linear = np.empty(len(windows), np.float32), []
    for number, at in groups(windows["probe"]):
        template = probes[number].template
        if template.rescore is None:
            linear.append((template, at))
            continue
        # BLAS rounds by a row's place in its batch, and shortlists come in any order.
        at = at[np.lexsort([windows[key][at] for key in ("x", "y", "level")])]
        for some in np.array_split(at, -(-len(at) // _CUT_AT_ONCE)):
            scores[some] = template.rescore(stored.cut(segment, windows.take(some), template.shape))
    if not linear:
        return scores
    templates, places = zip(*linear, strict=True)
    order, counts = np.concatenate(places), list(map(len, places))
    chosen, ordered = np.repeat(np.arange(len(counts)), counts), windows.take(order)
    filters, norms = [t.weights for t in templates], any(t.norm for t in templates)
    sums = stored.products(segment, ordered, filters, chosen, energies=norms)
    shapes = np.array([template.shape for template in templates])[chosen].T
    down, across = positions(segment.levels[ordered["level"]], shapes, padding)
    terms = np.split(np.vstack([sums, down * across]), np.cumsum(counts)[:-1], axis=1)
    for (template, at), (products, energies, rivals) in zip(linear, terms, strict=True):
        scores[at] = template.score(products, energies, rivals)
    return scores
