"""Where an update starts from: the index, an interrupted fresh start, or nothing."""

import contextlib
import copy
import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lookalike.core.errors import DamageError, LookalikeError
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.pictures.identity import digest_of
from lookalike.pictures.listing import File
from lookalike.store.bundles import read_bundle
from lookalike.store.catalogue import Catalogue
from lookalike.store.manifest import DRAFT, SPARE, Manifest, is_vacant, read_manifest
from lookalike.store.snapshot import feature_of

_FILES_COMPARED = 24
_NAMESAKES = 3


def find_manifest(root: Path) -> tuple[Manifest | None, bool]:
    """Return the manifest or its spare, if either is whole, and whether it was damaged.

    It refuses a place that is not ours to write to.
    """
    if is_vacant(root):
        return None, False
    with contextlib.suppress(DamageError):
        return read_manifest(root), False
    with contextlib.suppress(DamageError):
        return read_manifest(root, SPARE), True
    return None, True


def resume_draft(
    root: Path,
    shown: Manifest,
    folder: Path,
    asked: Feature | None,
    min_size: int | None,
    rebuild: bool,
    registry: Registry,
) -> tuple[Manifest, Feature] | None:
    """Return an interrupted fresh start, unless something else is now asked for."""
    with contextlib.suppress(LookalikeError):
        draft = read_manifest(root, DRAFT)
        alike = Path(draft.folder) == folder and min_size in (None, draft.min_size or 0)
        if alike and not (rebuild and draft.codec == shown.codec):
            return draft, feature_of(root, draft, registry, asked)
    (root / DRAFT).unlink(missing_ok=True)
    return None


def start_afresh(
    shown: Manifest | None, folder: Path, asked: Feature | None, registry: Registry
) -> tuple[Manifest, Feature]:
    """Return an empty manifest. It keeps what the user chose for the one that it replaces."""
    try:
        feature = asked or registry.resolve(
            Feature, shown.spec or shown.feature if shown else "hog"
        )
    except LookalikeError as error:
        raise LookalikeError(f"{error} Choose the index's feature with --feature.") from error
    options = dataclasses.asdict(feature)
    manifest = Manifest(feature.name, options, feature.identity, str(folder), feature.spec)
    manifest.min_size = shown.min_size if shown else None
    return manifest, feature


def carry_on(
    root: Path,
    shown: Manifest,
    folder: Path,
    files: Sequence[File],
    asked: Feature | None,
    registry: Registry,
) -> tuple[Manifest, Feature]:
    """Return a copy of the manifest, having checked that the feature and collection are its own."""
    feature = feature_of(root, shown, registry, asked)
    if Path(shown.folder) != folder and not _holds_collection(folder, files, root, shown):
        raise LookalikeError(
            f"{root} is the index of {shown.folder}, whose pictures are not in {folder}."
            " Give this folder its own index with --index, or replace that one with --rebuild."
        )
    return copy.deepcopy(shown), feature


def _holds_collection(folder: Path, files: Sequence[File], root: Path, manifest: Manifest) -> bool:
    """Return whether a folder has at least half of a sample of the indexed files, by content."""
    indexed: dict[File, tuple[int, ...]] = {}
    for entry in manifest.segments:
        with contextlib.suppress(DamageError):
            digests = read_bundle(root / entry.cells)["pictures"][:, :2].tolist()
            indexed |= {file: tuple(digests[at]) for file, at in Catalogue(root / entry.catalogue)}
    by_size = defaultdict(list)
    for file in files:
        by_size[file.size].append(file)

    def is_there(old: File) -> bool:
        def unlikeness(new: File) -> tuple[bool, ...]:
            endings = (file.name.rpartition("/")[2] for file in (old, new))
            return len(set(endings)) > 1, new.modified != old.modified, new.name != old.name

        for new in sorted(by_size[old.size], key=unlikeness)[:_NAMESAKES]:
            with contextlib.suppress(OSError):
                if digest_of(folder / new.name) == indexed[old]:
                    return True
        return False

    known = sorted(indexed)
    sample = np.random.default_rng(0).permutation(len(known))[:_FILES_COMPARED]
    return 2 * sum(is_there(known[at]) for at in sample) >= len(sample)
