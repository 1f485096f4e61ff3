"""Bring an index into step with its folders."""

import os
import statistics
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from lookalike.compute.execution import Execution
from lookalike.compute.runners import Inline, Runner
from lookalike.compute.threads import parallel
from lookalike.core.errors import DamageError
from lookalike.core.folders import Folders
from lookalike.indexing.background import keep_background
from lookalike.indexing.completion import complete
from lookalike.indexing.describers import CellDescriber, Describer, PreviewDescriber, RowDescriber
from lookalike.indexing.encoder import Encoder
from lookalike.indexing.inverter import Inverter
from lookalike.indexing.layout import Layout, Lister, list_folder
from lookalike.indexing.links import relink
from lookalike.indexing.migration import outdated
from lookalike.indexing.plan import Request, UpdatePlan, find_manifest, make_plan
from lookalike.indexing.reconciler import Changes, Reconciler
from lookalike.indexing.segments import fill_segments
from lookalike.indexing.staging import staging_folder
from lookalike.indexing.vocabularies import Vocabularies
from lookalike.indexing.writer import Writer, writing
from lookalike.interfaces.feature import Feature
from lookalike.pictures.listing import Listing, no_pictures
from lookalike.store import bundles, previews
from lookalike.store.codec import Codec
from lookalike.store.contents import note_fingerprints
from lookalike.store.layer import Layer
from lookalike.store.manifest import DRAFT, FILE, Manifest, write_manifest
from lookalike.store.skipped import read_refusals, store_skipped
from lookalike.store.snapshot import Snapshot

_PAGES_WORTH_SENDING = 16


def update(request: Request, execution: Execution) -> Changes:
    """Index what is new or changed under the folders, and drop what has been deleted."""
    job = _Update(request, cache(list_folder), execution)
    # A stranger's folder, or a mistake, is refused before a lock is put anywhere.
    if not find_manifest(request.root)[0]:
        Layout(request, None, job.lister)
    with writing(request.root):
        try:
            job.run(request)
        except DamageError:  # cells that decayed untouched show only when they are read
            job.changes.unchanged = 0
            job.run(replace(request, rebuild=False), thorough=True)
    return job.changes


@dataclass(frozen=True)
class _Update:
    """One run over a folder."""

    request: Request
    lister: Lister
    execution: Execution
    changes: Changes = field(default_factory=Changes)

    def run(self, request: Request, *, thorough: bool = False) -> None:
        root, changes, runner = request.root, self.changes, self.execution.runner()
        shown, mended = find_manifest(root)
        changes.repaired += mended
        layout = Layout(request, shown, self.lister)
        folders, listing = layout.folders, layout.listing
        changes.kept, changes.away, dropped = layout.absences(), layout.away, 0
        if shown:
            before, shown = shown, layout.relabel(shown)
            dropped = sum(e.pages for e in before.segments) - sum(e.pages for e in shown.segments)
        manifest, plugins = plan = make_plan(
            request, shown, layout.entries, all_at_hand=not changes.kept
        )
        manifest.catalogue = manifest.links = None
        if shown and shown.catalogue and layout.is_another:
            changes.notes.append(
                "The catalogue data was for other pictures, and has gone. `lookalike catalogue`"
                " joins it again."
            )
        elif shown:
            manifest.catalogue, manifest.links = shown.catalogue, shown.links
        features = [plugin for plugin in plugins if isinstance(plugin, Feature)]
        if not (shown and shown.segments):
            shown = manifest
        write_manifest(root, shown)
        bundles.sweep(root, shown.bundles | manifest.bundles, deep=True)
        with staging_folder(root) as staging:
            for file in _readable(folders, listing):
                runner.require(plugins, index=root / FILE, file=file, writable=staging)
            encoder = Encoder(folders, self._describers(plan, listing, runner), manifest.min_size)
            # While every page is computed anew, the old index stays in view.
            alike = (shown.vocabularies, shown.min_size) == (
                manifest.vocabularies,
                manifest.min_size,
            )
            old = shown if shown.segments and not alike else None
            kinds = {name: each.bundle for name, each in encoder.describers.items()}
            inverters = [
                Inverter(root, manifest.component(name), each, thorough=thorough)
                for name, each in encoder.describers.items()
                if isinstance(each, RowDescriber) and each.matcher.shortlist
            ]
            writer = Writer(
                root, manifest, kinds, staging, inverters=inverters, shown=old, thorough=thorough
            )
            changes.repaired += writer.repaired
            if manifest.components[0].geometry is None:
                writer.forget(outdated(writer, features[0], folders))
            whole = self._reconcile(writer, encoder, layout, runner)
            changes.removed += dropped
            # Threads share one disk and one memory, so they would gain nothing by copying at once.
            writer.compact(runner if self.execution.cluster else Inline())

        sizes = [page.size for page in writer.stored()]
        for feature in features:
            entry, traits = manifest.component(feature.name), feature.traits
            scale = statistics.median(traits.scale(*size, manifest.min_size) for size in sizes)
            entry.resolves = traits.smallest_object * traits.cell / scale
            if whole:  # or else format 1's pictures are checked again, for those that are away
                entry.geometry = traits.geometry
        if manifest.catalogue:
            changes.notes += relink(root, manifest, folders)
        note_fingerprints(root, manifest)
        writer.publish()
        snapshot = Snapshot(root)
        for feature in features:
            keep_background(layer := Layer(snapshot, feature), changes, self.execution)
            if feature.traits.finds_kinds:
                from lookalike.store.summaries import summaries_of

                list(parallel(summaries_of, layer.segments.values(), self.execution.threads))
        bundles.sweep(root, snapshot.manifest.bundles)
        changes.notes += [*layout.notes, *_notes(shown, manifest, features, sizes)]
        if (asked := request.feature) and asked not in features:
            kept = next(each.spec for each in features if each.name == asked.name)
            changes.notes.append(
                f"The index keeps its layout, {kept!r}. `rebuild=True` makes it {asked.spec!r}."
            )

    def _describers(
        self, plan: UpdatePlan, listing: Listing, runner: Runner
    ) -> dict[str, Describer]:
        (manifest, plugins), at_hand = plan, not self.changes.kept
        vocabularies = Vocabularies(
            self.request.root, manifest, listing.files, runner, self.execution.progress, at_hand
        )
        describers: dict[str, Describer] = {}
        for plugin in plugins:
            vocabulary = vocabularies.keep(plugin)
            describers[plugin.name] = (
                CellDescriber(plugin, Codec(**vocabulary), manifest.min_size)
                if isinstance(plugin, Feature)
                else RowDescriber(plugin, vocabulary, manifest.min_size)
            )
        if previews.NAME in manifest.vocabularies:
            matchers = [each for each in describers.values() if isinstance(each, RowDescriber)]
            describers[previews.NAME] = PreviewDescriber(matchers)
        self.changes.repaired += vocabularies.repaired
        return describers

    def _reconcile(self, writer: Writer, encoder: Encoder, layout: Layout, runner: Runner) -> bool:
        """Bring the writer into step with the folder. Return whether all its files were there."""
        root, folders, manifest = writer.root, layout.folders, writer.manifest
        progress = self.execution.progress
        try:
            refusals = read_refusals(root, manifest)
        except DamageError:
            refusals = []
            self.changes.repaired += 1
        reconciler = Reconciler(writer, refusals, self.changes)
        if jobs := list(reconciler.jobs(folders, layout.listing)):
            manifest.unfinished = True
            writer.staging.announce(writer.contents)
            work = partial(fill_segments, encoder, writer.staging)
            least = 1 if manifest.min_size else _PAGES_WORTH_SENDING
            with closing(runner.batches(work, jobs, least, progress, "Indexing")) as batches:
                for segment, outcomes in batches:
                    reconciler.record(segment, outcomes)
        for label in {folders.split(name)[0] for name in reconciler.postponed}:
            list_folder(
                folders / label
            )  # stops here if the whole drive has gone since it was listed
        if not reconciler.finish(layout.listing):
            (root / DRAFT).unlink(missing_ok=True)
            raise no_pictures(folders, self.changes.skipped)
        complete(writer, encoder, runner, self.changes, progress)
        manifest.unfinished = False
        manifest.away = self.changes.kept
        store_skipped(root, manifest, self.changes.skipped, reconciler.refusals)
        return not (manifest.away or reconciler.postponed)


def _notes(
    before: Manifest,
    after: Manifest,
    features: list[Feature],
    sizes: list[tuple[int, int]],
) -> Iterator[str]:
    """Yield a line on each thing that the user asked for, now or earlier, and does not have."""
    asked = [{e.name for e in each.components if e.background_asked} for each in (before, after)]
    if asked[0] - asked[1]:
        yield "The statistics that you fitted have gone. `lookalike background` fits them again."
    if min_size := after.min_size:
        finest = (max(each.traits.finest_size(*size) for each in features) for size in sizes)
        if coarse := [size for size in finest if size > min_size]:
            yield (
                f"{len(coarse):,} of the pictures are too large for `min_size={min_size}`, and"
                f" have all the detail that fits:"
                f" things of {max(coarse):.0f} pixels in the largest."
            )


def _readable(folders: Folders, listing: Listing) -> Iterator[Path | None]:
    """Yield a file of each folder, which workers must be able to read too."""
    for label in folders.paths:
        paths = (folders / f.name for f in listing.files if folders.split(f.name)[0] == label)
        yield next((path for path in paths if os.access(path, os.R_OK)), None)
