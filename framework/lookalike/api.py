"""The way in from Python."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from lookalike.compute.cluster import Scheduler, connect
from lookalike.compute.execution import Execution
from lookalike.compute.threads import usable_cpus
from lookalike.core.errors import LookalikeError, LookalikeWarning
from lookalike.core.folders import Folders
from lookalike.core.progress import Progress, silent
from lookalike.indexing.reconciler import Changes
from lookalike.interfaces.components import Component, Components, resolve_component
from lookalike.interfaces.feature import Feature
from lookalike.interfaces.registry import Registry
from lookalike.search.snapshots import Snapshots
from lookalike.store.info import Info, describe

if TYPE_CHECKING:
    from lookalike.core.boxes import BoxLike
    from lookalike.core.groups import Groups
    from lookalike.core.hits import Hits
    from lookalike.core.queries import PictureLike, Query
    from lookalike.search.examination import Examination
    from lookalike.search.pipeline import OnError
    from lookalike.search.settings import Options
    from lookalike.store.catalogue import Catalogue

PathLike = str | os.PathLike[str]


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
        self.snapshots = Snapshots(self.path, self.registry, self.threads, connect(scheduler))
        """The way in for the framework's own parts."""

    @classmethod
    def build(
        cls,
        folder: PathLike | Sequence[PathLike],
        path: PathLike | None = None,
        *,
        feature: str | Feature | None = None,
        add: str | Component | Sequence[str | Component] = (),
        min_size: int | None = None,
        rebuild: bool = False,
        prune: bool = False,
        drop: PathLike | Sequence[PathLike] = (),
        registry: Registry | None = None,
        threads: int | None = None,
        scheduler: Scheduler = None,
        progress: Progress = silent,
    ) -> "Index":
        """Index the pictures under one folder or several, or bring their index up to date.

        folder : to add one to an index, name it beside one that the index has. All of an index's
            folders are kept and updated, named or not.
        feature : the one thing that a new index is to hold, in place of `hog` and `keypoints`
        add : further features and matchers. In an index that exists, only they are computed.
        min_size : pixels across the smallest object to find. It is remembered; 0 forgets it.
        rebuild : start afresh, whatever the index holds
        prune : remove pictures that have gone even if it looks as though their drive is away
        drop : folders to take out of the index, by path or by label

        >>> index = Index.build("lookalike-demo/pictures", "photos.zarr")
        >>> index.info().features, index.info().matchers
        (['hog'], ['keypoints'])
        """
        from lookalike.indexing.plan import Request
        from lookalike.indexing.update import update
        from lookalike.search.settings import as_list

        registry, root, cluster = registry or Registry(), _absolute(path), connect(scheduler)
        asked = None if feature is None else registry.resolve(Feature, feature)
        specs = [add] if isinstance(add, str | Component) else add
        added = [resolve_component(spec, registry) for spec in specs]
        folders, dropped = list(map(_absolute, as_list(folder))), as_list(drop)
        request = Request(folders, dropped, root, asked, added, min_size, rebuild, prune, registry)
        changes = update(request, Execution(_thread_count(threads), progress, cluster))
        index = cls(root, registry=registry, threads=threads, scheduler=cluster)
        index.changes = changes
        # A plugin that was given as an instance may not be in the registry.
        if given := [each for each in (feature, *specs) if isinstance(each, Component)]:
            index.snapshots = Snapshots(root, registry, index.threads, cluster, given)
        return index

    @property
    def folder(self) -> Path:
        """Where the pictures are: the first of `folders`."""
        return self.folders.first

    @property
    def folders(self) -> Folders:
        """Where the pictures are. `folders / hit.image` is a file's path."""
        return self.snapshots.read(lambda now: now.snapshot.folders)

    @property
    def catalogue(self) -> "Catalogue | None":
        """The data that `join_catalogue` joined, if any."""
        return self.snapshots.read(lambda now: now.snapshot.catalogue)

    def __len__(self) -> int:
        return self.snapshots.read(lambda now: now.snapshot.pages)

    def __repr__(self) -> str:
        return f"Index({str(self.path)!r})"

    def search(
        self,
        query: "PictureLike | Query | Sequence[Query] | None" = None,
        box: "BoxLike | None" = None,
        *,
        page: int = 1,
        text: str = "",
        progress: Progress = silent,
        on_error: "OnError | None" = None,
        negatives_from: "Index | None" = None,
        **options: "Unpack[Options]",
    ) -> "Hits":
        """Return the best matches for a box in a picture, for words, or for any `Query`s.

        query : a path, a file's bytes, a PIL image, an array, a Query, or a list of Queries
        box : x, y, width, height in the picture's upright pixels; by default all of it
        text : words for the thing, such as "a red door", if the index holds `owlvit`
        progress : an exception that it raises stops the search
        on_error : is told of each query that cannot be searched, while the others go on
        negatives_from : the collection that models learn the background from, if not this one

        >>> hits = Index("photos.zarr").search("query.jpg", (170, 60, 115, 130), top=5)
        >>> hits[0].image, hits[0].verified
        ('astronaut.png', True)
        """
        from lookalike.core.queries import as_queries
        from lookalike.search.pipeline import Search
        from lookalike.search.settings import Settings

        queries, settings = as_queries(query, box, page, text), Settings(**options)

        def run(now: Components) -> "Hits":
            other = None if negatives_from is None else negatives_from.snapshots.read(lambda it: it)
            return Search(now, settings, self.snapshots.execution(progress), other).run(
                queries, on_error
            )

        hits = self.snapshots.read(run)
        for note in hits.notes:
            warnings.warn(note, LookalikeWarning, stacklevel=2)
        return hits

    def discover(
        self, *, seed: int = 0, fold_duplicates: bool = False, progress: Progress = silent
    ) -> "Groups":
        """Return the things that recur in the collection, and the pictures that are saved twice.

        The index keeps the result, and the finished steps of a run that is stopped.
        fold_duplicates : whether a motif has one hit for a picture's files, which names the others

        >>> groups = Index("photos.zarr").discover()
        >>> groups.save("groups.csv")
        """
        from lookalike.discovery.groups import discover

        execution = self.snapshots.execution(progress)
        groups = self.snapshots.read(lambda now: discover(now, seed, fold_duplicates, execution))
        for note in groups.notes:
            warnings.warn(note, LookalikeWarning, stacklevel=2)
        return groups

    def discovered(self, *, seed: int = 0, fold_duplicates: bool = False) -> "Groups | None":
        """Return at once what `discover` has found in the pictures as they are now, or None."""
        from lookalike.discovery.groups import discovered

        return self.snapshots.read(lambda now: discovered(now, seed, fold_duplicates))

    def examine(
        self,
        query: "PictureLike | Query",
        box: "BoxLike | None" = None,
        *,
        page: int = 1,
        **options: "Unpack[Options]",
    ) -> "Examination":
        """Return the template that `search` would use, to draw it or to explain its hits.

        >>> Index("photos.zarr").examine("query.jpg", (170, 60, 120, 120)).template.shape
        (13, 13)
        """
        from lookalike.core.queries import as_queries
        from lookalike.search.pipeline import Search
        from lookalike.search.settings import Settings

        (asked,) = as_queries(query, box, page)
        settings = replace(Settings(**options), angles=(0,), mirror=False)
        execution = self.snapshots.execution()
        return self.snapshots.read(lambda now: Search(now, settings, execution).examine(asked))

    def refiners(self, **options: "Unpack[Options]") -> list[str]:
        """Return the refiners that `search` would use with these options, in order.

        >>> Index("photos.zarr").refiners()
        ['texture', 'align']
        """
        from lookalike.search.pipeline import Search
        from lookalike.search.settings import Settings

        settings, execution = Settings(**options), self.snapshots.execution()
        search = self.snapshots.read(lambda now: Search(now, settings, execution))
        return [*search.refiners.specs, *(each.spec for each in search.segmenters)]

    def info(self) -> Info:
        """Return what the index holds."""
        return self.snapshots.read(lambda now: describe(now.snapshot))

    def fit_background(
        self,
        pictures: int | None = None,
        *,
        feature: str | None = None,
        export: PathLike | None = None,
        force: bool = False,
        shape: tuple[int, int] | None = None,
        windows: int | None = None,
        progress: Progress = silent,
    ) -> None:
        """Fit the collection's own statistics, which searches then use by default.

        pictures : how many to sample; by default, enough for five million cells
        feature : whose statistics; by default the index's first
        export : also write them, with the codec, as a file for `Feature.generic_statistics`
        force : let that replace a file that is not our own unedited output
        shape : fit instead the full covariance of these rows and columns, for `background="full"`
        windows : how many to sample for that; by default, as many as a search would
        """
        from lookalike.indexing.background import fit_background
        from lookalike.indexing.writer import writing
        from lookalike.output import writer
        from lookalike.statistics.full import fit_full
        from lookalike.statistics.stationary import pack_generic

        execution = self.snapshots.execution(progress)
        if shape and (pictures is not None or export):
            raise LookalikeError(
                "`shape=` takes `windows=`, and neither `pictures=` nor `export=`."
            )
        if shape:
            self.snapshots.read(lambda now: fit_full(now.layer(feature), shape, windows, execution))
            return
        if windows is not None:
            raise LookalikeError("`windows=` needs `shape=`, the rows and columns of a template.")
        if pictures is not None and pictures < 1:
            raise LookalikeError(f"`pictures=` is at least 1; got {pictures}.")
        if export:
            writer.check_file(Path(export).expanduser(), force=force)
        with writing(self.path):
            layer = self.snapshots.open().layer(feature)
            statistics = fit_background(layer, pictures, execution)
        if export:
            content = pack_generic(layer.codec, statistics)
            writer.write_file(Path(export).expanduser(), content, force=force)


def _thread_count(threads: int | None) -> int:
    if threads is not None and threads < 1:
        raise LookalikeError(f"`threads=` is at least 1; got {threads}.")
    return threads or usable_cpus()
