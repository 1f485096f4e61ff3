"""Bring an index into step with its folder."""

import os
import statistics
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lookalike.compute.runners import Inline, Runner, Threads
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.core.progress import Progress
from lookalike.core.traits import SMALLEST_MIN_SIZE
from lookalike.indexing import plan
from lookalike.indexing.reconciler import Changes, Reconciler
from lookalike.indexing.staging import staging_folder
from lookalike.indexing.training import keep_background, keep_codec
from lookalike.indexing.writer import Writer, writing
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.pictures.listing import Listing, list_files
from lookalike.store import bundles
from lookalike.store.manifest import DRAFT, FILE, Manifest, write_manifest
from lookalike.store.skipped import read_refusals, store_skipped
from lookalike.store.snapshot import Snapshot

_PAGES_WORTH_SENDING = 16


def update(
    folder: Path,
    root: Path,
    feature: str | Feature | None,
    min_size: int | None,
    rebuild: bool,
    registry: Registry,
    threads: int,
    cluster: Runner | None,
    progress: Progress,
) -> tuple[Feature, Changes]:
    """Index what is new or changed under `folder`, and drop what has gone."""
    if min_size and min_size < SMALLEST_MIN_SIZE:
        raise LookalikeError(f"--min-size is at least {SMALLEST_MIN_SIZE} pixels; got {min_size}.")
    if root == folder:
        raise LookalikeError(f"The index needs a folder of its own, not {folder}. Change --index.")
    asked = None if feature is None else registry.resolve(Feature, feature)
    plan.find_manifest(root)  # refuses a stranger's folder before a lock is put in it
    job = _Update(
        folder, _list(folder), root, asked, min_size, registry, threads, cluster, progress
    )
    with writing(root):
        try:
            return job.run(rebuild=rebuild), job.changes
        except DamageError:  # cells that decayed untouched show only when they are read
            job.changes.unchanged = 0
            return job.run(thorough=True), job.changes


@dataclass(frozen=True)
class _Update:
    """One run over a folder."""

    folder: Path
    listing: Listing
    root: Path
    asked: Feature | None
    min_size: int | None
    registry: Registry
    threads: int
    cluster: Runner | None
    progress: Progress
    changes: Changes = field(default_factory=Changes)

    def run(self, *, rebuild: bool = False, thorough: bool = False) -> Feature:
        root, changes, threads, progress = self.root, self.changes, self.threads, self.progress
        shown, manifest, feature = self._start(rebuild)
        runner, files = (self.cluster or Threads(threads)).for_job(), self.listing.files
        paths = (self.folder / file.name for file in files)
        readable = next((path for path in paths if os.access(path, os.R_OK)), None)
        bundles.sweep(root, shown.bundles | manifest.bundles, deep=True)
        with staging_folder(root) as staging:
            runner.require([feature], index=root / FILE, file=readable, writable=staging)
            codec = keep_codec(root, manifest, feature, files, changes, runner, progress)
            # When every page is computed anew, the old index stays in view until the new is whole.
            alike = (shown.codec, shown.min_size) == (manifest.codec, manifest.min_size)
            old = shown if shown.segments and not alike else None
            writer = Writer(root, manifest, codec, staging, shown=old, thorough=thorough)
            changes.repaired += writer.repaired
            self._reconcile(writer, feature, runner)
            # Threads share one disk and one memory, so they would gain nothing by copying at once.
            writer.compact(runner if self.cluster else Inline())

        traits = feature.traits
        scales = [traits.scale(*page.size, manifest.min_size) for page in writer.stored()]
        manifest.resolves = traits.smallest_object * traits.cell / statistics.median(scales)
        writer.publish()
        snapshot = Snapshot(root, feature=feature, cluster=self.cluster)
        keep_background(snapshot, changes, threads, progress)
        bundles.sweep(root, snapshot.manifest.bundles)
        return feature

    def _start(self, rebuild: bool) -> tuple[Manifest, Manifest, Feature]:
        """Return the manifest that searches see, the one to work on, and its feature."""
        root, folder, asked, registry = self.root, self.folder, self.asked, self.registry
        shown, mended = plan.find_manifest(root)
        self.changes.repaired += mended
        start = shown and plan.resume_draft(
            root, shown, folder, asked, self.min_size, rebuild, registry
        )
        if start:
            manifest, feature = start
        elif shown and shown.segments and not rebuild:
            manifest, feature = plan.carry_on(
                root, shown, folder, self.listing.files, asked, registry
            )
        else:
            manifest, feature = plan.start_afresh(shown, folder, asked, registry)
        manifest.set_folder(root, folder)
        if self.min_size not in (None, manifest.min_size or 0):
            manifest.min_size, manifest.background_pages = self.min_size or None, 0
        if not (shown and shown.segments):
            shown = manifest
        write_manifest(root, shown)
        return shown, manifest, feature

    def _reconcile(self, writer: Writer, feature: Feature, runner: Runner) -> None:
        root, listing, manifest = self.root, self.listing, writer.manifest
        try:
            refusals = read_refusals(root, manifest)
        except DamageError:
            refusals = []
            self.changes.repaired += 1
        reconciler = Reconciler(writer, refusals, self.changes)
        if jobs := list(reconciler.jobs(self.folder, listing)):
            from lookalike.indexing.encoder import Encoder
            from lookalike.indexing.segments import fill_segments

            manifest.unfinished = True
            writer.staging.announce(writer.contents)
            encoder = Encoder(self.folder, feature, manifest.min_size)
            work = partial(fill_segments, encoder, writer.staging)
            least = 1 if manifest.min_size else _PAGES_WORTH_SENDING
            with closing(runner.batches(work, jobs, least, self.progress, "Indexing")) as batches:
                for segment, outcomes in batches:
                    reconciler.record(segment, outcomes)
        if reconciler.postponed:
            _list(self.folder)  # stops here if the whole drive has gone since it was listed
        if not reconciler.finish(listing):
            (root / DRAFT).unlink(missing_ok=True)
            raise _no_pictures(self.folder, self.changes.skipped)
        manifest.unfinished = False
        store_skipped(root, manifest, self.changes.skipped, reconciler.refusals)


def _list(folder: Path) -> Listing:
    if not folder.is_dir():
        raise LookalikeError(
            f"There is no folder {folder}. If it is on a drive, check that it is mounted."
        )
    listing = list_files(folder)
    if not listing.files:
        raise _no_pictures(folder, listing.skipped)
    return listing


def _no_pictures(folder: Path, skipped: dict[str, str]) -> LookalikeError:
    example = "".join(f" ({name}: {cause})" for name, cause in sorted(skipped.items())[:1])
    return LookalikeError(
        f"Found no readable pictures in {folder}{example}, so nothing was removed from the index."
        " If it is on a drive, check that it is mounted."
    )
