"""The record of what an update left out, for `info` to list and the next update to pass over."""

import contextlib
import json
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookalike.core.errors import DamageError
from lookalike.store.bundles import read_bundle, write_bundle
from lookalike.store.files import Version
from lookalike.store.manifest import Manifest

_READERS = ("lookalike", "pillow", "pillow-heif", "pypdfium2", "rawpy", "tifffile", "imagecodecs")


class Refusal(NamedTuple):
    """A page that would be left out again, for as long as its file stays the same."""

    file: Version
    page: int
    pages: int
    """In the whole file, or 1 if it cannot be opened."""
    cause: str
    """Empty for one of our own outputs, which nobody needs to be told about."""


def _circumstances(manifest: Manifest) -> list[object]:
    """Return what a refusal depends on besides the file, so that a new decoder gets its turn."""
    installed = [found for name in _READERS for found in metadata.distributions(name=name)]
    return [manifest.min_size, *(f"{found.name} {found.version}" for found in installed)]


def _read(root: Path, manifest: Manifest) -> dict[str, Any]:
    if not manifest.skipped:
        return {"causes": {}, "refusals": [], "circumstances": None}
    return dict(json.loads(read_bundle(root / manifest.skipped)["json"].tobytes()))


def read_skipped(root: Path, manifest: Manifest) -> dict[str, str]:
    """Return the cause, by name, for each file that the last update left out."""
    return dict(_read(root, manifest)["causes"])


def read_refusals(root: Path, manifest: Manifest) -> list[Refusal]:
    """Return the refusals that still hold, for files that have not changed."""
    record = _read(root, manifest)
    if not record["refusals"] or record["circumstances"] != _circumstances(manifest):
        return []
    return [Refusal(Version(*file), *rest) for file, *rest in record["refusals"]]


def store_skipped(
    root: Path, manifest: Manifest, causes: dict[str, str], refusals: Sequence[Refusal]
) -> None:
    """Make a manifest name this record, writing it only if it is new."""
    circumstances = _circumstances(manifest) if refusals else None
    record = {"causes": causes, "refusals": sorted(refusals), "circumstances": circumstances}
    text = json.dumps(record, sort_keys=True)
    with contextlib.suppress(DamageError):
        if _read(root, manifest) == json.loads(text):
            return
    arrays = {"json": np.frombuffer(text.encode(), np.uint8)}
    manifest.skipped = write_bundle(root, "skipped", arrays)
