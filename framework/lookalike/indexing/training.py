"""What an index learns from its own pictures: the codec, and the background statistics."""

import contextlib
import dataclasses
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lookalike.compute.runners import Runner
from lookalike.core.errors import DamageError, PictureError
from lookalike.core.progress import Progress, silent
from lookalike.indexing.reconciler import Changes
from lookalike.interfaces.feature import Feature
from lookalike.pictures.listing import File
from lookalike.statistics.sample import representatives
from lookalike.store.bundles import read_bundle, write_bundle
from lookalike.store.codec import Codec
from lookalike.store.manifest import Manifest, write_manifest
from lookalike.store.scope import Scope
from lookalike.store.snapshot import Snapshot

if TYPE_CHECKING:
    from lookalike.statistics.stationary import Stationary

_MOST_SPREAD = 1.4  # photographs give 1, line drawings 2, and pages of text 3
CODEC_PAGES = 64
_CODEC_CELLS = 100_000


def keep_codec(
    root: Path,
    manifest: Manifest,
    feature: Feature,
    files: Sequence[File],
    changes: Changes,
    runner: Runner,
    progress: Progress,
) -> Codec:
    """Return the index's codec. If it is damaged or outgrown, a new one empties the manifest."""
    folder, fitted_on = Path(manifest.folder), manifest.codec_pages or CODEC_PAGES
    if manifest.codec:
        try:
            codec = Codec(**read_bundle(root / manifest.codec))
            enough = min(2 * fitted_on, CODEC_PAGES)
            if fitted_on >= CODEC_PAGES or len(_choose_pages(folder, files)) < enough:
                return codec
        except DamageError:
            changes.repaired += 1

    if feature.generic_statistics:
        from lookalike.statistics.stationary import load_generic

        codec, manifest.codec_pages = load_generic(feature.generic_statistics)[0], None
    else:
        from lookalike.indexing.encoder import Encoder

        encoder, pages = Encoder(folder, feature, manifest.min_size), _choose_pages(folder, files)
        each = _CODEC_CELLS // max(len(pages), 1)
        samples = runner.map(partial(encoder.sample, each), pages, progress, "Sampling")
        # With nothing readable, the update goes on to name the causes, and then refuses.
        cells = [sample for sample in samples if len(sample)]
        blank = np.zeros((1, feature.traits.channels), np.float32)
        codec = Codec.fit(np.concatenate(cells or [blank]), feature.traits)
        manifest.codec_pages = max(len(pages), 1) if cells else 1
    manifest.codec = write_bundle(root, "codec", dataclasses.asdict(codec))
    manifest.segments, manifest.background, manifest.background_sample = [], None, None
    return codec


def _choose_pages(folder: Path, files: Sequence[File]) -> list[tuple[str, int]]:
    """Return up to `CODEC_PAGES` seeded pages, from as many different files as there are."""
    from lookalike.pictures.reader import open_pages

    random, ranked, opened = np.random.default_rng(0), list[tuple[int, str, int]](), 0
    for at in random.permutation(len(files)):
        with contextlib.suppress(PictureError), open_pages(folder / files[at].name) as document:
            if not document.ours:
                pages = (1 + random.permutation(document.count)[:CODEC_PAGES]).tolist()
                document.size(pages[0])
                ranked += [(rank, files[at].name, page) for rank, page in enumerate(pages)]
                opened += 1
        if opened == CODEC_PAGES:
            break
    return [(name, page) for _, name, page in sorted(ranked)[:CODEC_PAGES]]


def keep_background(snapshot: Snapshot, changes: Changes, threads: int, progress: Progress) -> None:
    """Give the collection its own statistics if it needs them, as a first build would.

    Those that the user asked for stay, and are fitted again when the collection has doubled.
    """
    manifest, scope, whole = snapshot.manifest, Scope(snapshot), True
    if manifest.background:
        try:
            read_bundle(snapshot.root / manifest.background)
        except DamageError:
            changes.repaired += 1
            whole = False
    sample, chosen = None, representatives(scope)
    if manifest.background and manifest.background_sample is None:
        stale = snapshot.pages >= 2 * manifest.background_pages
    else:
        sample = zlib.crc32(np.stack([chosen[key] for key in ("digest", "page", "cells")]).data)
        stale = sample != manifest.background_sample
    if stale or not whole:
        manifest.unfinished = True
        write_manifest(snapshot.root, manifest)
        statistics = _own_statistics(scope.only(chosen), sample is None, threads, progress)
        manifest.unfinished = False
        store_background(snapshot, statistics, sample)


def store_background(
    snapshot: Snapshot, statistics: "Stationary | None", sample: int | None = None
) -> None:
    """Store the collection's own statistics, or that it has none. The caller holds the lock.

    sample : `Manifest.background_sample`, unless the user asked for them
    """
    manifest = snapshot.manifest
    manifest.background = None
    if statistics:
        arrays = {"mean": statistics.mean, "offsets": statistics.offsets}
        manifest.background = write_bundle(snapshot.root, "background", arrays)
    manifest.background_pages, manifest.background_sample = snapshot.pages, sample
    write_manifest(snapshot.root, manifest)


def _own_statistics(
    sample: Scope, asked: bool, threads: int, progress: Progress
) -> "Stationary | None":
    """Return the collection's statistics, or None if the shipped ones suit it and will do."""
    from lookalike.statistics.calibration import chance_spread
    from lookalike.statistics.selection import choose_statistics

    snapshot = sample.snapshot
    on_trial = bool(snapshot.feature.generic_statistics) and not asked
    if (
        on_trial
        and chance_spread(sample, choose_statistics(snapshot, "generic", 1, silent)) <= _MOST_SPREAD
    ):
        return None
    from lookalike.statistics.estimation import estimate

    own = estimate(snapshot, None, threads, progress)
    # Blank paper lowers the variance, and so would raise the score of whatever is not blank.
    return own.scaled(max(chance_spread(sample, own), 1) ** 2) if on_trial else own
