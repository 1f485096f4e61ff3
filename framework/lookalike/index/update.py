"""Bring an index into step with its folder."""

import contextlib
import dataclasses
import json
import statistics
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import DamageError, LookalikeError
from lookalike.feature import Feature
from lookalike.index import bundles
from lookalike.index import manifest as manifests
from lookalike.index.catalogue import Catalogue
from lookalike.index.codec import Codec
from lookalike.index.manifest import Manifest
from lookalike.index.snapshot import Snapshot, feature_of, read_skipped
from lookalike.index.writer import Writer
from lookalike.pictures.listing import File, Listing, list_files
from lookalike.progress import Progress, parallel
from lookalike.registry import Registry

if TYPE_CHECKING:
    from lookalike.index.encoding import Encoder, Job, Outcome

CODEC_FILES = 64
SMALLEST_MIN_SIZE = 16


@dataclass
class Changes:
    """What an update did, counted in pages. An ordinary picture is one page."""

    added: int = 0
    reused: int = 0
    """Renamed, copied or touched, so that their cells were there already."""
    unchanged: int = 0
    removed: int = 0
    repaired: int = 0
    """Damaged segments that were replaced."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The cause, by file name."""


@contextmanager
def writing(root: Path) -> Iterator[None]:
    """Hold an index's one writer lock, and explain a failure to write."""
    import filelock

    try:
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / manifests.LOCK, blocking=False):
            yield
    except filelock.Timeout:
        raise LookalikeError(
            f"Another process is writing to {root}. Try again when it ends."
        ) from None
    except OSError as error:
        raise LookalikeError(
            f"Cannot write the index {root}: {error.strerror or error}. What was indexed is kept,"
            " and the next run carries on."
        ) from error


def update(
    folder: Path,
    root: Path,
    feature: str | Feature | None,
    min_size: int | None,
    rebuild: bool,
    registry: Registry,
    threads: int,
    progress: Progress,
) -> tuple[Feature, Changes]:
    """Index what is new or changed under `folder`, and drop what has gone."""
    if min_size and min_size < SMALLEST_MIN_SIZE:
        raise LookalikeError(f"--min-size is at least {SMALLEST_MIN_SIZE} pixels; got {min_size}.")
    asked = None if feature is None else registry.resolve(Feature, feature)
    _existing(root)  # refuses a stranger's folder before the lock is put in it
    listing = _list(folder, root)
    with writing(root):
        manifest = _existing(root)
        if manifest is None or rebuild:
            chosen = asked or registry.resolve(Feature, "hog")
            manifest = Manifest(
                chosen.name, dataclasses.asdict(chosen), chosen.identity, str(folder)
            )
        else:
            chosen = feature_of(root, manifest, registry, asked)
            _check_same_collection(root, manifest, folder, listing)
        manifest.set_folder(root, folder)
        if min_size is not None:
            manifest.min_size = min_size or None
        if not (root / manifests.FILE).exists():
            manifests.write_manifest(root, manifest)  # from now on, the folder is known for ours
        changes = _Update(folder, root, manifest, chosen, threads, progress).run(listing)
        _keep_background(root, chosen, threads, progress)
    return chosen, changes


def _existing(root: Path) -> Manifest | None:
    """Return the manifest, or None where a new index may be started."""
    try:
        return manifests.read_manifest(root)
    except DamageError:
        return None
    except LookalikeError:
        if manifests.is_vacant(root):
            return None
        raise


def _list(folder: Path, root: Path) -> Listing:
    if not folder.is_dir():
        raise LookalikeError(
            f"There is no folder {folder}. If it is on a drive, check that it is mounted."
        )
    if root == folder:
        raise LookalikeError(f"The index needs a folder of its own, not {folder}. Change --index.")
    listing = list_files(folder)
    if not listing.files:
        raise _no_pictures(folder, listing.skipped)
    return listing


def _no_pictures(folder: Path, skipped: dict[str, str]) -> LookalikeError:
    example = "".join(f" ({name}: {cause})" for name, cause in sorted(skipped.items())[:1])
    return LookalikeError(
        f"Found no readable pictures in {folder}{example}, so nothing was changed."
        " If it is on a drive, check that it is mounted."
    )


def _check_same_collection(root: Path, manifest: Manifest, folder: Path, listing: Listing) -> None:
    """Refuse to replace one collection by another. A moved or copied folder is the same one."""
    if Path(manifest.folder) == folder:
        return
    sizes, names = {file.size for file in listing.files}, {file.name for file in listing.files}
    moved = not Path(manifest.folder).exists()
    found = []
    for entry in manifest.segments:
        with contextlib.suppress(DamageError):
            files = [file for file, _ in Catalogue(root / entry.catalogue)]
            found += [file.size in sizes or (moved and file.name in names) for file in files]
    if sum(found) < len(found) / 2:
        raise LookalikeError(
            f"{root} is the index of {manifest.folder}, whose pictures are not in {folder}."
            " Give this folder its own index with --index, or replace that one with --rebuild."
        )


def _keep_background(root: Path, feature: Feature, threads: int, progress: Progress) -> None:
    """Fit the collection's own statistics if it needs them, and again when it has doubled."""
    snapshot = Snapshot(root, feature=feature)
    manifest = snapshot.manifest
    if manifest.background or not feature.generic_statistics:
        try:
            current = manifest.background and bundles.read_bundle(root / manifest.background)
        except DamageError:
            current = None
        if not current or snapshot.pages >= 2 * manifest.background_pages:
            from lookalike.background.estimating import store_background

            store_background(snapshot, None, threads, progress)


class _Update:
    """One run over a folder."""

    def __init__(
        self,
        folder: Path,
        root: Path,
        manifest: Manifest,
        feature: Feature,
        threads: int,
        progress: Progress,
    ) -> None:
        self.folder, self.root, self.manifest, self.feature = folder, root, manifest, feature
        self.threads, self.progress = threads, progress
        self.changes = Changes()
        self.current: set[tuple[str, int]] = set()

    def run(self, listing: Listing) -> Changes:
        self.changes.skipped |= listing.skipped
        had_pages = sum(entry.pages for entry in self.manifest.segments)
        codec = self._codec(listing.files)
        # With a new codec, the old index stays in view until the new one holds as many pages.
        self.hold_until = 0 if self.manifest.segments else had_pages
        self.writer = writer = Writer(self.root, self.manifest, codec)
        self.changes.repaired = writer.repaired
        if jobs := list(self._outstanding(listing.files)):
            self._encode(jobs)

        hidden = tuple(f"{name}/" for name in listing.unreachable)
        gone = [
            key
            for key in writer.pages
            if key not in self.current and not f"{key[0]}/".startswith(hidden)
        ]
        if len(gone) == len(writer.pages):
            raise _no_pictures(self.folder, self.changes.skipped)
        for key in gone:
            writer.drop(key)
        self.changes.removed = len(gone)
        writer.compact()
        self._summarise()
        writer.commit()
        return self.changes

    def _codec(self, files: list[File]) -> Codec:
        """Return the index's codec. A new one starts the index afresh."""
        manifest = self.manifest
        fitted_on = manifest.codec_files or CODEC_FILES
        if manifest.codec and not (fitted_on < CODEC_FILES and len(files) >= 2 * fitted_on):
            with contextlib.suppress(DamageError):
                return Codec(**bundles.read_bundle(self.root / manifest.codec))
        if self.feature.generic_statistics:
            from lookalike.background.stationary import load_generic

            codec, manifest.codec_files = load_generic(self.feature.generic_statistics)[0], None
        else:
            order = np.random.default_rng(0).permutation(len(files))[:CODEC_FILES]
            encoder, share = self._encoder(), 1 / len(order)
            samples = parallel(
                lambda at: encoder.sample(files[at], share),
                order,
                self.threads,
                self.progress,
                "Sampling",
            )
            cells = np.concatenate(list(samples))
            if not len(cells):
                cells = np.zeros((1, self.feature.traits.channels), np.float32)
            codec, manifest.codec_files = Codec.fit(cells, self.feature.traits), len(order)
        manifest.codec = bundles.write_bundle(self.root, "codec", dataclasses.asdict(codec))
        manifest.segments, manifest.background = [], None
        return codec

    def _encoder(self) -> "Encoder":
        from lookalike.index.encoding import Encoder

        return Encoder(self.folder, self.feature, self.manifest.min_size)

    def _outstanding(self, files: list[File]) -> Iterator[tuple[File, int, tuple[int, int] | None]]:
        """Yield the pages to compute, and note those that are up to date."""
        for file in files:
            page, pages, digest = 0, 1, None
            while (page := page + 1) <= pages:
                stored = self.writer.stored((file.name, page))
                if (
                    stored
                    and stored[0] == file
                    and stored[1].min_size == (self.manifest.min_size or 0)
                ):
                    self.current.add((file.name, page))
                    self.changes.unchanged += 1
                    digest, pages = stored[1].digest, stored[2]
                else:
                    yield file, page, digest

    def _encode(self, pages: list[tuple[File, int, tuple[int, int] | None]]) -> None:
        from threadpoolctl import threadpool_limits

        from lookalike.index.encoding import Job

        encoder, writer = self._encoder(), self.writer
        waiting, running = deque(Job(*page) for page in pages), deque[Future["Outcome"]]()
        done, total = 0, len(waiting)
        # Enough in hand to keep the threads busy during a commit, unless pictures are huge.
        ahead = 2 * self.threads if self.manifest.min_size else 64 + 2 * self.threads
        pool = ThreadPoolExecutor(self.threads)
        try:
            with threadpool_limits(1):
                while waiting or running:
                    while waiting and len(running) < ahead:
                        running.append(
                            pool.submit(
                                encoder.encode, waiting.popleft(), writer.codec, writer.contents
                            )
                        )
                    more = self._record(running.popleft().result())
                    waiting.extendleft(reversed(more))
                    done, total = done + 1, total + len(more)
                    self.progress("Indexing", done, total)
                    if writer.is_due and len(self.current) >= self.hold_until:
                        writer.commit()
        finally:
            pool.shutdown(cancel_futures=True)

    def _record(self, outcome: "Outcome") -> list["Job"]:
        """Take one outcome into the index, and return the file's further pages."""
        job = outcome.job
        if outcome.problem:
            self.changes.skipped.setdefault(job.file.name, outcome.problem)
        elif outcome.content:
            if outcome.encoded and outcome.content not in self.writer.contents:
                self.writer.add(outcome.encoded)
                self.changes.added += 1
            else:
                self.changes.reused += 1
            self.writer.link(job.file, outcome.content)
            self.current.add((job.file.name, job.page))
        return [job._replace(page=page) for page in range(2, outcome.pages + 1) if job.page == 1]

    def _summarise(self) -> None:
        manifest, traits = self.manifest, self.feature.traits
        scales = [traits.scale(*size, manifest.min_size) for size in self.writer.sizes()]
        manifest.resolves = traits.smallest_object * traits.cell / statistics.median(scales)
        with contextlib.suppress(DamageError):
            if read_skipped(self.root, manifest) == self.changes.skipped:
                return
        text = np.frombuffer(json.dumps(self.changes.skipped).encode(), np.uint8)
        manifest.skipped = bundles.write_bundle(self.root, "skipped", {"json": text})
