"""From labelled boxes to an ensemble, and its responses on pictures that it has not seen."""

from collections.abc import Sequence

import numpy as np

from lookalike.background.background import Background
from lookalike.detection.ensemble import Ensemble, mean_cell, mirror_of
from lookalike.detection.exemplars import Truth
from lookalike.detection.families import Family, Outline, outlines
from lookalike.detection.sweeping import Journal, Responses, Sweep
from lookalike.progress import parallel
from lookalike.search.scanner import Scanner, picture_keys

_FOLDS = 4
MOST_PICTURES = 6000
"""Context is learnt on a seeded sample of a larger set."""


def fit_ensemble(
    truth: Truth, labels: Sequence[str], clusters: int | None, scanner: Scanner
) -> Ensemble:
    """Return the templates of these classes."""
    snapshot = scanner.scope.snapshot
    mirror = mirror_of(snapshot)
    wanted = [
        outline
        for number, label in enumerate(labels)
        for outline in outlines(truth, number, truth.exemplars(label), clusters)
    ]
    wanted.sort(key=lambda outline: outline.shape)  # only a few shapes' statistics are kept

    def fit(outline: Outline) -> Family:
        return Family.fit(outline, truth, Background(scanner, outline.shape), mirror)

    families = list(parallel(fit, wanted, scanner.threads, scanner.progress, "Fitting templates"))
    return Ensemble(families, snapshot.codec.basis, mean_cell(scanner))


def held_out(ensemble: Ensemble, truth: Truth, scanner: Scanner, journal: Journal) -> Responses:
    """Scan each quarter of the set with templates made of the other three.

    A template scores its own members far higher than it will any new object.
    """
    pictures, found = truth.scope.shuffled(seed=0)[:MOST_PICTURES], list[Responses]()
    for fold in range(min(_FOLDS, len(pictures))):
        rows = pictures[fold::_FOLDS]
        others = ensemble.without(np.isin(truth.keys, picture_keys(rows)), scanner)
        sweep, stage = (
            Sweep(others, scanner.within(rows), journal),
            f"Scanning, {fold + 1} of {_FOLDS}",
        )
        found += parallel(sweep.responses, sweep.parts(), scanner.threads, scanner.progress, stage)
    return Responses._make(map(np.concatenate, zip(*found, strict=True)))
