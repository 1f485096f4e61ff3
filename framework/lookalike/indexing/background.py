"""Keep the background statistics that a feature learns from the collection's own pictures."""

import zlib
from typing import TYPE_CHECKING

import numpy as np

from lookalike.compute.execution import Execution
from lookalike.core.errors import DamageError
from lookalike.indexing.reconciler import Changes
from lookalike.statistics.sample import representatives
from lookalike.store.bundles import read_bundle, write_bundle
from lookalike.store.layer import Layer
from lookalike.store.manifest import write_manifest
from lookalike.store.scope import Scope

if TYPE_CHECKING:
    from lookalike.statistics.stationary import Stationary

_MOST_SPREAD = 1.4  # photographs give 1, line drawings 2, and pages of text 3


def keep_background(layer: Layer, changes: Changes, execution: Execution) -> None:
    """Give the collection its own statistics if it needs them, as a first build would.

    Those that the user asked for stay, and are fitted again when the collection has doubled.
    """
    snapshot, entry, scope, whole = layer.snapshot, layer.entry, Scope(layer), True
    if entry.background:
        try:
            read_bundle(snapshot.root / entry.background)
        except DamageError:
            changes.repaired += 1
            whole = False
    sample, chosen = None, representatives(scope)
    if entry.background_asked:
        stale = not entry.background or snapshot.pages >= 2 * entry.background_pages
    else:
        sample = zlib.crc32(np.stack([chosen[key] for key in ("digest", "page", "cells")]).data)
        stale = sample != entry.background_sample
    if len(chosen) and (stale or not whole):
        snapshot.manifest.unfinished = True
        write_manifest(snapshot.root, snapshot.manifest)
        statistics = _own_statistics(scope.only(chosen), execution)
        snapshot.manifest.unfinished = False
        _store(layer, statistics, sample)


def fit_background(layer: Layer, pictures: int | None, execution: Execution) -> "Stationary":
    """Fit and store the statistics that a user asks for. The caller holds the lock."""
    from lookalike.statistics.estimation import estimate

    statistics = estimate(scope := Scope(layer), representatives(scope, pictures), execution)
    _store(layer, statistics, None)
    return statistics


def _store(layer: Layer, statistics: "Stationary | None", sample: int | None) -> None:
    """Store the collection's own statistics, or that it has none.

    sample : `ComponentEntry.background_sample`, unless the user asked for them
    """
    snapshot, entry = layer.snapshot, layer.entry
    entry.background = None
    if statistics:
        arrays = {"mean": statistics.mean, "offsets": statistics.offsets}
        entry.background = write_bundle(snapshot.root, "background", arrays)
    entry.background_pages, entry.background_sample = snapshot.pages, sample
    entry.background_asked = sample is None
    write_manifest(snapshot.root, snapshot.manifest)


def _own_statistics(sample: Scope, execution: Execution) -> "Stationary | None":
    """Return the collection's statistics, or None if the shipped ones suit it and will do."""
    from lookalike.statistics.calibration import chance_spread
    from lookalike.statistics.selection import choose_statistics

    layer = sample.layer
    on_trial = bool(layer.feature.generic_statistics) and not layer.entry.background_asked
    if on_trial:
        shipped = choose_statistics(layer, "generic", execution)
        if chance_spread(sample, shipped) <= _MOST_SPREAD:
            return None
    from lookalike.statistics.estimation import estimate

    own = estimate(sample, representatives(sample), execution)
    # Blank paper lowers the variance, and so would raise the score of whatever is not blank.
    return own.scaled(max(chance_spread(sample, own), 1) ** 2) if on_trial else own
