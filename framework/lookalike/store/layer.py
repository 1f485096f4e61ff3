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

Opener = Callable[..., object]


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

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return sent(Layer, self.snapshot, self.feature)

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


class Sent:
    """Stands for something of an index on a worker, where it is opened if it is ever used.

    opener : makes it from the snapshot and the arguments
    arguments : pickled, so that the scheduler needs no plugins
    """

    def __init__(self, opener: Opener, root: Path, version: int, arguments: bytes) -> None:
        self._name = opener, root, version, arguments

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Sent, self._name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # dask probes whatever it holds
            raise AttributeError(name)
        return getattr(_reopened(*self._name), name)


def sent(opener: Opener, snapshot: Snapshot, *arguments: object) -> tuple[type, tuple[Any, ...]]:
    """Return what `__reduce__` does for something that travels as a `Sent`."""
    import cloudpickle  # type: ignore[import-untyped]

    return Sent, (opener, snapshot.root, snapshot.version, cloudpickle.dumps(arguments))


@lru_cache(4)
def _reopened(opener: Opener, root: Path, version: int, arguments: bytes) -> object:
    snapshot = Snapshot(root)
    if snapshot.version != version:
        raise DamageError(f"A worker sees another version of the index {root}. Try again.")
    return opener(snapshot, *pickle.loads(arguments))
