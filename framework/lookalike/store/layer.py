"""One feature's cells in a snapshot."""

import pickle
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lookalike.core.arrays import Doubles, Floats, Table
from lookalike.core.candidates import groups
from lookalike.core.errors import DamageError
from lookalike.core.traits import Traits
from lookalike.store.codec import Codec
from lookalike.store.segment import Segment
from lookalike.store.snapshot import Snapshot


class StoredFeature(Protocol):
    """What is needed of a feature in order to read its cells."""

    @property
    def kind(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def spec(self) -> str: ...
    @property
    def traits(self) -> Traits: ...
    @property
    def generic_statistics(self) -> Path | None: ...


class Layer:
    """A feature's codec and segments, with the traits that give them their meaning."""

    def __init__(self, snapshot: Snapshot, feature: StoredFeature) -> None:
        self.snapshot, self.feature, self.traits = snapshot, feature, feature.traits
        self.entry = snapshot.manifest.component(feature.name)
        self.codec = Codec(**snapshot.vocabulary(feature.name))
        self.codec_path = snapshot.root / str(self.entry.vocabulary)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[Path, int, bytes]]:
        import cloudpickle  # type: ignore[import-untyped]

        # The feature stays in bytes until it is used, so that the scheduler needs no plugins.
        return _Sent, (self.snapshot.root, self.snapshot.version, cloudpickle.dumps(self.feature))

    @property
    def opened(self) -> "Layer":
        """Itself, and on a worker the one that all tasks share: a key for caches."""
        return self

    @cached_property
    def segments(self) -> dict[int, Segment]:
        """By their places in the manifest."""
        return self.snapshot.cells(self.feature.name, self.codec)

    @cached_property
    def mirror(self) -> Floats | None:
        """The matrix that mirrors a stored cell, if the feature has one."""
        return self.codec.mirror(self.traits.mirror) if self.traits.mirror else None

    def sizes(self, rows: Table) -> Doubles:
        """Return the (n, 2) width and height of the pictures that these rows name."""
        sizes = np.empty((len(rows), 2))
        for number, at in groups(rows["segment"]):
            pictures = self.segments[number].pictures[rows["picture"][at]]
            sizes[at] = np.stack([pictures["width"], pictures["height"]], axis=1)
        return sizes


class _Sent:
    """A layer on a worker. Only its name travels, and it is opened if it is ever used."""

    def __init__(self, root: Path, version: int, feature: bytes) -> None:
        self._name = root, version, feature

    def __reduce__(self) -> tuple[type, tuple[Path, int, bytes]]:
        return _Sent, self._name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # dask probes whatever it holds
            raise AttributeError(name)
        return getattr(_reopened(*self._name), name)


@lru_cache(4)
def _reopened(root: Path, version: int, feature: bytes) -> Layer:
    snapshot = Snapshot(root)
    if snapshot.version != version:
        raise DamageError(f"A worker sees another version of the index {root}. Try again.")
    return Layer(snapshot, pickle.loads(feature))
