"""An index as it was at one moment, for reading."""

import dataclasses
import pickle
from collections.abc import Callable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from lookalike.compute.runners import Runner, Threads
from lookalike.core.arrays import Shape
from lookalike.core.errors import DamageError, LookalikeError
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.statistics.gaussian import Gaussian, Statistics
from lookalike.store import bundles
from lookalike.store.catalogue import Catalogue
from lookalike.store.codec import Codec
from lookalike.store.manifest import Manifest, read_manifest
from lookalike.store.segment import Segment


def feature_of(
    root: Path, manifest: Manifest, registry: Registry, asked: Feature | None
) -> Feature:
    """Return the feature that an index was made with, having checked that it is unchanged."""
    advice = (
        "Make another index with --index, or start this one afresh with `lookalike index"
        " --rebuild`."
    )
    if asked and not _is_recorded(asked, manifest):
        options = ",".join(f"{name}={value}" for name, value in manifest.options.items())
        made_with = (
            f"{manifest.feature}:{options}" if asked.name == manifest.feature else manifest.feature
        )
        raise LookalikeError(
            f"{root} was made with the feature {made_with!r}, not {asked.spec!r}. {advice}"
        )
    try:
        feature = asked or registry.create(Feature, manifest.feature, manifest.options)
    except LookalikeError as error:
        raise LookalikeError(f"{root} needs the feature {manifest.feature!r}. {error}") from error
    if feature.identity != manifest.identity:
        raise LookalikeError(
            f"The feature {feature.name!r} has changed since {root} was made"
            f" (from {manifest.identity!r} to {feature.identity!r}). {advice}"
        )
    return feature


def _is_recorded(feature: Feature, manifest: Manifest) -> bool:
    """An option that is newer than the index counts as recorded at its default."""
    defaults = {field.name: field.default for field in dataclasses.fields(feature)}
    recorded = manifest.feature, defaults | manifest.options
    return (feature.name, dataclasses.asdict(feature)) == recorded


class Snapshot:
    """One manifest and the bundles that it names. Each is read when it is first needed."""

    def __init__(
        self,
        root: Path,
        *,
        registry: Registry | None = None,
        feature: Feature | None = None,
        earlier: "Snapshot | None" = None,
        cluster: Runner | None = None,
    ) -> None:
        self.root, self.cluster = root, cluster
        self.manifest = read_manifest(root)
        self.registry = registry or Registry()
        self._asked = feature
        self._opened = (
            {s.path.name: s for s in vars(earlier).get("segments", ())} if earlier else {}
        )
        self.statistics: dict[str, Statistics] = {}
        """Those that have been loaded, by kind."""
        self.gaussians: dict[Shape, tuple[list[int], Gaussian]] = {}
        """The full covariances last used, oldest first, each with its bundle's stamp."""
        self.selections: dict[object, dict[str, Any]] = {}
        """What scopes have worked out, for the filters last used, oldest first."""
        self._catalogues: dict[int, Catalogue] = {}

    def __reduce__(self) -> tuple[Callable[..., object], tuple[Path, int, bytes]]:
        import cloudpickle  # type: ignore[import-untyped]

        # The feature stays in bytes until it is used, so that the scheduler needs no plugins.
        return _Sent, (self.root, self.version, cloudpickle.dumps(self.feature))

    @cached_property
    def version(self) -> int:
        """A checksum of which bundles it has."""
        return bundles.checksum({"bundles": sorted(self.manifest.bundles)})

    def runner(self, threads: int) -> Runner:
        """Return what works on its segments: the cluster that it was opened with, or threads."""
        runner = (self.cluster or Threads(threads)).for_job()
        runner.require(index=self.root / str(self.manifest.codec))
        return runner

    @property
    def pages(self) -> int:
        """How many pictures can be found, counting each page and each duplicate."""
        return sum(entry.pages for entry in self.manifest.segments)

    @cached_property
    def folder(self) -> Path:
        """Where the pictures are."""
        return self.manifest.locate_folder(self.root)

    @cached_property
    def feature(self) -> Feature:
        """The feature that made the cells."""
        return feature_of(self.root, self.manifest, self.registry, self._asked)

    @cached_property
    def codec(self) -> Codec:
        """How the cells are stored."""
        if not self.manifest.codec or not self.manifest.segments:
            raise LookalikeError(
                f"The index {self.root} is empty. Fill it with `lookalike index FOLDER`."
            )
        return Codec(**bundles.read_bundle(self.root / self.manifest.codec))

    @cached_property
    def segments(self) -> list[Segment]:
        """The live segments."""
        codec, opened, self._opened = self.codec, self._opened, {}
        return [
            opened.get(entry.cells) or Segment(self.root / entry.cells, codec)
            for entry in self.manifest.segments
        ]

    def catalogue(self, segment: int) -> Catalogue:
        """Return the files of a segment's pictures."""
        if segment not in self._catalogues:
            self._catalogues[segment] = Catalogue(
                self.root / self.manifest.segments[segment].catalogue
            )
        return self._catalogues[segment]


class _Sent:
    """A snapshot on a worker. Only its name travels, and it is opened if it is ever used."""

    def __init__(self, root: Path, version: int, feature: bytes) -> None:
        self._name = root, version, feature

    def __reduce__(self) -> tuple[type, tuple[Path, int, bytes]]:
        return _Sent, self._name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # dask probes whatever it holds
            raise AttributeError(name)
        return getattr(_reopened(*self._name), name)


@lru_cache(2)
def _reopened(root: Path, version: int, feature: bytes) -> Snapshot:
    snapshot = Snapshot(root, feature=pickle.loads(feature))
    if snapshot.version != version:
        raise DamageError(f"A worker sees another version of the index {root}. Try again.")
    return snapshot
