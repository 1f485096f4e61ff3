"""The way in from Python."""

import os
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

from lookalike.compute.cluster import Scheduler, connect
from lookalike.compute.threads import usable_cpus
from lookalike.core.errors import DamageError, LookalikeError, LookalikeWarning
from lookalike.core.progress import Progress, silent
from lookalike.indexing.reconciler import Changes
from lookalike.indexing.training import store_background
from lookalike.indexing.update import update
from lookalike.indexing.writer import writing
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.model import Model
from lookalike.interfaces.registry import Registry
from lookalike.interfaces.searcher import Searcher
from lookalike.store import manifest as manifests
from lookalike.store.info import Info, describe
from lookalike.store.snapshot import Snapshot

if TYPE_CHECKING:
    from lookalike.core.boxes import BoxLike
    from lookalike.core.hits import Hits
    from lookalike.core.queries import PictureLike, Query
    from lookalike.search.examination import Examination
    from lookalike.search.pipeline import OnError
    from lookalike.search.settings import Options, Settings

PathLike = str | os.PathLike[str]
Result = TypeVar("Result")


def default_location() -> Path:
    """Return where an index is unless the caller says."""
    return Path(os.environ.get("LOOKALIKE_INDEX") or "lookalike.zarr")


def _absolute(path: PathLike | None) -> Path:
    return Path(default_location() if path is None else path).expanduser().resolve()


class Index:
    """A searchable collection. It follows updates by itself, and is safe to share among threads.

    path : the index's folder; by default `LOOKALIKE_INDEX`, or `lookalike.zarr` here
    registry : where names of plugins are looked up
    threads : how many to use; by default, one for each CPU
    scheduler : the address of a dask scheduler, or a `distributed.Client`, whose workers then scan
    """

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        registry: Registry | None = None,
        threads: int | None = None,
        scheduler: Scheduler = None,
    ) -> None:
        self.path = _absolute(path)
        self.registry = registry or Registry()
        self.threads = _thread_count(threads)
        self.changes = Changes()
        """What `build` did, if it made this object."""
        self._feature: Feature | None = None
        self._opening, self._seen = threading.Lock(), self._version()
        self._snapshot = Snapshot(self.path, registry=self.registry)
        self._cluster = self._snapshot.cluster = connect(scheduler)

    @classmethod
    def build(
        cls,
        folder: PathLike,
        path: PathLike | None = None,
        *,
        feature: str | Feature | None = None,
        min_size: int | None = None,
        rebuild: bool = False,
        registry: Registry | None = None,
        threads: int | None = None,
        scheduler: Scheduler = None,
        progress: Progress = silent,
    ) -> "Index":
        """Index the pictures under a folder, or bring its index up to date.

        feature : by default the index's own, and `hog` for a new one
        min_size : pixels across the smallest object to find. It is remembered; 0 forgets it.
        rebuild : start afresh, whatever the index holds
        """
        registry, root, cluster = registry or Registry(), _absolute(path), connect(scheduler)
        used, changes = update(
            _absolute(folder),
            root,
            feature,
            min_size,
            rebuild,
            registry,
            _thread_count(threads),
            cluster,
            progress,
        )
        index = cls(root, registry=registry, threads=threads, scheduler=cluster)
        index.changes = changes
        if isinstance(feature, Feature):  # it may not be in the registry
            index._feature, index._seen = used, None
        return index

    @property
    def folder(self) -> Path:
        """Where the pictures are."""
        return self._read(lambda snapshot: snapshot.folder)

    def __len__(self) -> int:
        return self._read(lambda snapshot: snapshot.pages)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def search(
        self,
        query: "PictureLike | Query | Sequence[Query]",
        box: "BoxLike | None" = None,
        *,
        page: int = 1,
        progress: Progress = silent,
        on_error: "OnError | None" = None,
        negatives_from: "Index | None" = None,
        **options: "Unpack[Options]",
    ) -> "Hits":
        """Return the best matches for a box in a picture, for a `Query`, or for several.

        query : a path, a file's bytes, a PIL image, an array, a Query, or a list of Queries
        box : x, y, width, height in the picture's upright pixels; by default all of it
        progress : an exception that it raises stops the search
        on_error : is told of each query that cannot be searched, while the others go on
        negatives_from : the collection that models learn the background from, if not this one
        """
        from lookalike.core.queries import as_queries
        from lookalike.search.pipeline import Search
        from lookalike.search.settings import Settings

        queries, settings = as_queries(query, box, page), Settings(**options)

        def run(snapshot: Snapshot) -> "Hits":
            other = (
                negatives_from._read(lambda other: other) if negatives_from is not None else None
            )
            self._require(settings)
            return Search(snapshot, settings, self.threads, progress, other).run(queries, on_error)

        hits = self._read(run)
        for note in hits.notes:
            warnings.warn(note, LookalikeWarning, stacklevel=2)
        return hits

    def examine(
        self,
        query: "PictureLike | Query",
        box: "BoxLike | None" = None,
        *,
        page: int = 1,
        **options: "Unpack[Options]",
    ) -> "Examination":
        """Return the template that `search` would use, to draw it or to explain its hits."""
        from lookalike.core.queries import as_queries
        from lookalike.search.pipeline import Search
        from lookalike.search.settings import Settings

        (asked,) = as_queries(query, box, page)
        settings = replace(Settings(**options), angles=(0,), mirror=False)
        return self._read(
            lambda snapshot: Search(snapshot, settings, self.threads, silent).examine(asked)
        )

    def info(self) -> Info:
        """Return what the index holds."""
        return self._read(describe)

    def fit_background(
        self,
        pictures: int | None = None,
        *,
        export: PathLike | None = None,
        shape: tuple[int, int] | None = None,
        windows: int | None = None,
        progress: Progress = silent,
    ) -> None:
        """Fit the collection's own statistics, which searches then use by default.

        pictures : how many to sample; by default, enough for five million cells
        export : also write them, with the codec, as a file for `Feature.generic_statistics`
        shape : fit instead the full covariance of these rows and columns, for `background="full"`
        windows : how many to sample for that; by default, as many as a search would
        """
        from lookalike.statistics.estimation import estimate
        from lookalike.statistics.full import Full
        from lookalike.statistics.stationary import save_generic

        if shape and (pictures is not None or export):
            raise LookalikeError("--shape takes --windows, and neither --pictures nor --export.")
        if shape:
            self._read(lambda snapshot: Full(snapshot, self.threads, progress).fit(shape, windows))
            return
        if windows is not None:
            raise LookalikeError("--windows needs --shape, such as --shape 10x10.")
        if pictures is not None and pictures < 1:
            raise LookalikeError(f"--pictures is at least 1; got {pictures}.")
        with writing(self.path):
            snapshot = self._open()
            statistics = estimate(snapshot, pictures, self.threads, progress)
            store_background(snapshot, statistics)
        if export:
            try:
                save_generic(Path(export), snapshot.codec, statistics)
            except OSError as error:
                raise LookalikeError(f"Cannot write {export}: {error.strerror}.") from error

    def _open(self, earlier: Snapshot | None = None) -> Snapshot:
        return Snapshot(
            self.path,
            registry=self.registry,
            feature=self._feature,
            earlier=earlier,
            cluster=self._cluster,
        )

    def _require(self, settings: "Settings") -> None:
        """Name any worker that could not take part in a search."""
        if self._cluster:
            model = self.registry.resolve(Model, settings.model)
            searcher = self.registry.resolve(Searcher, settings.searcher)
            self._snapshot.runner(self.threads).require([model, searcher])

    def _version(self) -> tuple[int, ...] | None:
        try:
            status = (self.path / manifests.FILE).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _read(self, job: Callable[[Snapshot], Result]) -> Result:
        """Run a job on the newest snapshot, and again if an update deletes bundles under it.

        It is the way in for the framework's own parts.
        """
        while True:
            with self._opening:
                version = self._version()
                if version != self._seen:
                    self._snapshot, self._seen = self._open(self._snapshot), version
                snapshot = self._snapshot
            try:
                return job(snapshot)
            except DamageError:
                if self._version() == version:
                    raise


def _thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise LookalikeError(f"--threads is at least 1; got {threads}.")
    return threads or usable_cpus()
