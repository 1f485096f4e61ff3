"""A discovery's finished steps and its result, kept inside the index."""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lookalike.core.arrays import Arrays, Table
from lookalike.core.errors import LookalikeError
from lookalike.discovery.collection import Collection
from lookalike.discovery.growth import COPY
from lookalike.store.bundles import keep_bundle, place_bundle, read_bundle


class Journal:
    """Bundles in the first feature's codec, each named for all that it depends on.

    Pictures count by their content, so a result outlives their being renamed or catalogued.
    away : the pictures whose files are missing
    """

    def __init__(self, collection: Collection, away: ArrayLike = ()) -> None:
        layer, matcher = collection.scope.layer, collection.matcher
        manifest, pictures = layer.snapshot.manifest, collection.pictures
        entry = manifest.component(matcher.name) if matcher else layer.entry
        contents = np.unique(np.column_stack([pictures["digest"], pictures["page"]]), axis=0)
        made = version("lookalike"), COPY, manifest.min_size, entry.vocabulary, entry.lacking
        self._state = f"discovery-{_digest(repr(made).encode() + contents.tobytes())}"
        self._result = layer.codec_path / f"{self._state}-{collection.seed}"
        self._run = f"{self._result.name}-{_digest(np.array(away, np.int64).tobytes())}"

    def table(self, step: str, dtype: DTypeLike, compute: Callable[[], Table]) -> Table:
        """Return a step's result, working it out only if it is not kept."""
        path = self._result.with_name(f"{self._run}-{step}")
        return keep_bundle(path, lambda: {"bytes": compute().view(np.uint8)})["bytes"].view(dtype)

    def result(self) -> Arrays | None:
        """Return that of a finished run, if there is one."""
        with suppress(LookalikeError):
            return read_bundle(self._result)
        return None

    def finish(self, result: Arrays) -> None:
        """Keep a result, and delete its steps and all that is of other pictures."""
        with suppress(OSError):  # read-only or full, or another process came first
            place_bundle(self._result, result, replace=True)
        for path in self._result.parent.glob("discovery-*"):
            is_step = path.name.startswith(f"{self._result.name}-")
            if is_step or not path.name.startswith(self._state):
                shutil.rmtree(path, ignore_errors=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]
