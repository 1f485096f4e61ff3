"""Which statistics a search uses."""

import numpy as np

from lookalike.core.errors import LookalikeError
from lookalike.core.progress import Progress
from lookalike.statistics.gaussian import Statistics
from lookalike.statistics.stationary import Stationary, load_generic
from lookalike.store.bundles import read_bundle
from lookalike.store.snapshot import Snapshot


def choose_statistics(
    snapshot: Snapshot, kind: str, threads: int, progress: Progress
) -> Statistics:
    """Return 'generic', 'collection' or 'full' statistics, or for 'auto' the best at hand."""
    if kind == "auto":
        generic = snapshot.feature.generic_statistics and not snapshot.manifest.background
        kind = "generic" if generic else "collection"
    if kind == "full":
        from lookalike.statistics.full import Full

        return Full(snapshot, threads, progress)
    if kind not in snapshot.statistics:
        own = kind == "collection"
        snapshot.statistics[kind] = _own(snapshot, threads, progress) if own else _generic(snapshot)
    return snapshot.statistics[kind]


def _generic(snapshot: Snapshot) -> Stationary:
    feature = snapshot.feature
    if not feature.generic_statistics:
        raise LookalikeError(
            f"The feature {feature.spec!r} has no generic statistics. Use --background collection."
        )
    codec, statistics = load_generic(feature.generic_statistics)
    if np.array_equal(codec.basis, snapshot.codec.basis):
        return statistics
    return statistics.turned(codec.basis.T @ snapshot.codec.basis)


def _own(snapshot: Snapshot, threads: int, progress: Progress) -> Stationary:
    if snapshot.manifest.background:
        return Stationary(**read_bundle(snapshot.root / snapshot.manifest.background))
    from lookalike.statistics.estimation import estimate

    return estimate(snapshot, None, threads, progress)
