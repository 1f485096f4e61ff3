"""From labelled boxes to an ensemble, and its responses on pictures that it has not seen."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lookalike.core.arrays import Table
from lookalike.core.candidates import joined, picture_keys
from lookalike.detection.ensemble import Ensemble, mean_cell
from lookalike.detection.exemplars import Truth
from lookalike.detection.families import Blueprint, Family, blueprints
from lookalike.detection.journal import Journal
from lookalike.detection.sweep import Sweep
from lookalike.interfaces.feature import Feature
from lookalike.search.background import ScannedBackground
from lookalike.search.scanner import Scanner

_FOLDS = 4
MOST_PICTURES = 6000
"""Context is learnt on a seeded sample of a larger set."""


def fit_ensemble(
    truth: Truth, labels: Sequence[str], clusters: int | None, scanner: Scanner, feature: Feature
) -> Ensemble:
    """Return the templates of these classes."""
    wanted = [
        blueprint
        for number, label in enumerate(labels)
        for blueprint in blueprints(truth, number, truth.exemplars(label), clusters)
    ]
    wanted.sort(key=lambda blueprint: blueprint.shape)  # only a few shapes' statistics are kept
    fit, stage = partial(_fit, truth, scanner), "Fitting templates"
    families = list(scanner.runner.map(fit, wanted, scanner.execution.progress, stage))
    # A copy, as on a worker: NumPy rounds a matrix's product with itself differently.
    return Ensemble(families, scanner.layer.codec.basis.copy(), mean_cell(scanner, feature))


def _fit(truth: Truth, scanner: Scanner, blueprint: Blueprint) -> Family:
    mirror = scanner.layer.mirror
    return Family.fit(blueprint, truth, ScannedBackground(scanner, blueprint.shape), mirror)


def held_out(ensemble: Ensemble, truth: Truth, scanner: Scanner, journal: Journal) -> Table:
    """Scan each quarter of the set with templates made of the other three.

    A template scores its own members far higher than it will any new object.
    """
    pictures, found = truth.scope.shuffled(seed=0)[:MOST_PICTURES], list[Table]()
    for fold in range(min(_FOLDS, len(pictures))):
        rows = pictures[fold::_FOLDS]
        others = ensemble.without(np.isin(truth.keys, picture_keys(rows)), scanner)
        within, stage = scanner.within(rows), f"Scanning, {fold + 1} of {_FOLDS}"
        found += journal.each(within, Sweep(others, within).scan, others.digest(), stage)
    return joined(found)
