"""What an index learns from its own pictures: the codec, and the background statistics."""

import contextlib
import dataclasses
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from lookalike.background.suiting import generic_suits, representatives
from lookalike.errors import DamageError, PictureError
from lookalike.feature import Feature
from lookalike.index.bundles import read_bundle, write_bundle
from lookalike.index.codec import Codec
from lookalike.index.manifest import Manifest, write_manifest
from lookalike.index.reconciling import Changes
from lookalike.index.snapshot import Snapshot
from lookalike.pictures.listing import File
from lookalike.progress import Progress
from lookalike.runners import Runner
from lookalike.search.scope import Scope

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
        from lookalike.background.stationary import load_generic

        codec, manifest.codec_pages = load_generic(feature.generic_statistics)[0], None
    else:
        from lookalike.index.encoding import Encoder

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
    from lookalike.pictures.reading import open_pages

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
    if manifest.background and manifest.background_sample is None:
        sample = None
        if whole and snapshot.pages < 2 * manifest.background_pages:
            return
    else:
        chosen = representatives(scope)
        sample = zlib.crc32(np.stack([chosen[key] for key in ("digest", "page", "cells")]).data)
        if whole and sample == manifest.background_sample:
            return
        if snapshot.feature.generic_statistics and generic_suits(scope.only(chosen)):
            manifest.background, manifest.background_sample = None, sample
            write_manifest(snapshot.root, manifest)
            return
    from lookalike.background.estimating import store_background

    store_background(snapshot, None, threads, progress, sample)
